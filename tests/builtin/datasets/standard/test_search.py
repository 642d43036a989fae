import numpy as np
import pytest

import pacrobust as pr
from tests import dataset_files as files

NAMES = ("cifar10", "cifar100", "svhn", "tiny-imagenet", "mnist", "fashion-mnist")
MNIST_TRAIN = np.array([5, 0, 4, 1, 9, 2, 1, 3, 1, 4])
FASHION_TEST = np.array([9, 2, 1, 1, 6, 1, 4, 6, 5, 7])


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_dataset_says_where_to_put_it(name, root, load):
    with pytest.raises(pr.MissingDataError) as error:
        load(name, root / "absent")
    assert str(root / "absent" / name) in str(error.value)
    assert not (root / "absent").exists()


def test_all_datasets_share_one_parent(root, load):
    files.write_standard(root, 10, 5)
    assert len({load(name).train.fingerprint() for name in NAMES}) == len(NAMES)


@pytest.mark.parametrize("folder", ["", "cifar10"])
@pytest.mark.parametrize("write", [files.write_cifar100, files.write_svhn])
def test_other_tables_are_not_cifar10(write, folder, root, load):
    write(root / folder, 10, 5, form="parquet")
    with pytest.raises(pr.MissingDataError):
        load("cifar10")


def write_tables(folder, names, shape=(3, 32, 32), prefix=""):
    images, labels = files.examples(10, shape)
    for split in ("train", "test"):
        path = folder / f"{prefix}{split}.parquet"
        files.write_table(path, map(files.encode, images), labels, names)


@pytest.mark.parametrize(
    ("name", "folder", "names", "shape"),
    [
        ("svhn", "", files.DIGITS, (1, 28, 28)),  # MNIST
        ("cifar10", "cinic10", files.CIFAR10_CLASSES, (3, 32, 32)),
        ("cifar10", "cifar10", files.CIFAR10_CLASSES[::-1], (3, 32, 32)),
        ("cifar10", "pets", None, (3, 32, 32)),
        ("cifar10", "cifar100", None, (3, 32, 32)),
    ],
)
def test_tables_that_only_look_right_are_not_read(name, folder, names, shape, root, load):
    write_tables(root / folder, names, shape)
    for given in (root, root / folder):
        with pytest.raises(pr.MissingDataError):
            load(name, given)


@pytest.mark.parametrize(
    ("folder", "prefix", "names"),
    [
        ("CIFAR-10", "", None),
        ("", "cifar10_", None),
        ("datasets--uoft-cs--cifar10/snapshots/0b27/plain_text", "", files.CIFAR10_CLASSES),
    ],
)
def test_tables_are_found_by_name(folder, prefix, names, root, load):
    write_tables(root / folder, names, prefix=prefix)
    assert len(load("cifar10").train) == 10


def test_a_well_named_copy_of_the_wrong_size_is_refused(root, load):
    write_tables(root / "cifar10", None, (3, 16, 16))
    with pytest.raises(pr.InputError, match=r"is not cifar10.*\(3, 16, 16\)"):
        load("cifar10")


@pytest.mark.parametrize("folder", ["", "FashionMNIST", "fmnist", "KMNIST", "emnist"])
def test_other_idx_files_are_not_mnist(folder, root, load):
    files.write_mnist(root / folder)
    for given in (root, root / folder):
        with pytest.raises(pr.MissingDataError):
            load("mnist", given)


def test_idx_labels_count_for_more_than_the_folders_name(root, load):
    folder = root / "fashion-mnist"
    files.write_mnist(folder, 10, 10)
    files.write_idx(folder / "train-labels-idx1-ubyte", MNIST_TRAIN)
    assert load("mnist", folder).train.labels.tolist() == MNIST_TRAIN.tolist()
    with pytest.raises(pr.MissingDataError):
        load("fashion-mnist", folder)
    files.write_idx(folder / "t10k-labels-idx1-ubyte", FASHION_TEST)
    with pytest.raises(pr.InputError, match="mixes files"):
        load("mnist", folder)


def test_two_different_copies_are_an_error(root, load, assert_same):
    files.write_cifar10(root / "cifar10")
    other = files.write_cifar10(root / "cifar10-jpeg", form="parquet", seed=1)
    with pytest.raises(pr.InputError, match=r"different copies.*batches-py.*cifar10-jpeg"):
        load("cifar10")
    assert_same(load("cifar10", root / "cifar10-jpeg").train, other["train"])


def test_one_copy_in_every_format_is_no_conflict(root, load, assert_same):
    for form in files.CIFAR_FORMS:
        written = files.write_cifar10(root, form=form)
    assert_same(load("cifar10").train, written["train"])
