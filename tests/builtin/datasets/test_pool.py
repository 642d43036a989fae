import os
import pickle
import tracemalloc

import numpy as np
import pytest

import pacrobust as pr
from pacrobust_builtin.datasets.formats import stack
from pacrobust_builtin.datasets.pool import read_pool
from tests import dataset_files as files


@pytest.mark.parametrize("name", ["pool.npz", "pool.pickle"])
def test_a_pool_with_and_without_labels(name, root, assert_same):
    written = files.write_pool(root / name)
    assert_same(read_pool(root / name), written)
    files.write_pool(root / name, labelled=False)
    assert read_pool(root / name).labels is None


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("protocol", range(6))
def test_every_pickle_protocol(protocol, order, root, assert_same):
    pool = files.examples(30)
    content = {
        "data": np.array(pool.images.transpose(0, 2, 3, 1), order=order),
        "extrapolated_targets": list(pool.labels) if order == "F" else pool.labels.astype(">i4"),
        "prediction_model": "teacher.pt",
    }
    (root / "pool").write_bytes(pickle.dumps(content, protocol))
    assert_same(read_pool(root / "pool"), pool)


def test_only_a_piece_of_an_npz_is_ever_in_memory(root, monkeypatch):
    written = files.write_pool(root / "pool.npz", 4000)
    monkeypatch.setattr(stack, "PIECE_BYTES", 1 << 20)
    tracemalloc.start()
    try:
        pool = read_pool(root / "pool.npz")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < written.images.nbytes / 4
    np.testing.assert_array_equal(pool.images[-1], written.images[-1])


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_file_can_run_code(root, load):
    payload = MakesFolder(root / "ran")
    (root / "pool.pickle").write_bytes(pickle.dumps({"data": payload}))
    np.savez(root / "pool.npz", image=np.array([payload]))
    files.write_cifar10(root)
    (root / "cifar-10-batches-py" / "data_batch_3").write_bytes(pickle.dumps(payload))
    for name in ("pool.pickle", "pool.npz"):
        with pytest.raises(pr.InputError, match="run code"):
            read_pool(root / name)
    with pytest.raises(pr.InputError, match=r"data_batch_3 asks to run \w+\.mkdir"):
        load("cifar10")
    assert not (root / "ran").exists()


IMAGES = np.zeros((2, 8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"x": IMAGES}, "no `image`"),
        ({"image": IMAGES, "label": [0]}, "2 images but 1 labels"),
        ({"image": IMAGES, "label": [0, -1]}, "counted from 0"),
        ({"image": IMAGES, "label": [0, 0.5]}, "counted from 0"),
        ({"image": IMAGES + 200.0}, "from 200 to 200"),
        ({"image": IMAGES[:0]}, "has shape"),
    ],
)
def test_a_bad_pool_is_explained(content, message, root):
    np.savez(root / "pool.npz", **content)
    with pytest.raises(pr.InputError, match=message):
        read_pool(root / "pool.npz")


def test_a_missing_pool_is_missing_data(root):
    with pytest.raises(pr.MissingDataError, match=r"pool\.npz"):
        read_pool(root / "pool.npz")


def test_runs_share_one_reading_of_a_pool_until_its_file_changes(root, monkeypatch):
    np.savez(root / "pool.npz", image=np.zeros((4, 2, 2, 3), np.uint8))
    before, reads, chunks = read_pool(root / "pool.npz").fingerprint(), [], pr.Split.chunks
    monkeypatch.setattr(pr.Split, "chunks", lambda split: reads.append(1) or chunks(split))
    again = read_pool(root / "pool.npz")
    assert again.fingerprint() == before != again.with_labels(np.arange(4)).fingerprint()
    assert not reads
    np.savez(root / "pool.npz", image=np.ones((5, 2, 2, 3), np.uint8))
    assert read_pool(root / "pool.npz").fingerprint() != before
