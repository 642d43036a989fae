import pytest

import pacrobust as pr
from tests import dataset_files as files


def test_shards_are_joined_in_order_and_none_may_be_missing(root, load, assert_same):
    images, labels = files.examples(11)
    for row in range(11):
        shard = [files.encode(images[row])], labels[row : row + 1], files.CIFAR10_CLASSES
        files.write_table(root / f"train-{row}-of-11.parquet", *shard)
    files.write_table(root / "test.parquet", *shard)
    assert_same(load("cifar10").train, (images, labels))
    (root / "train-4-of-11.parquet").unlink()
    with pytest.raises(pr.InputError, match="not the shards of one split"):
        load("cifar10")
