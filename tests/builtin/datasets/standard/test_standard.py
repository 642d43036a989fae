import gzip
import io
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torchvision
from PIL import Image

import pacrobust as pr
from tests import dataset_files as files

FORMS = [
    *(("cifar10", files.write_cifar10, form) for form in files.CIFAR_FORMS),
    *(("cifar100", files.write_cifar100, form) for form in files.CIFAR_FORMS),
    *(("svhn", files.write_svhn, form) for form in ("mat", "mat-plain", "parquet")),
    *(("tiny-imagenet", files.write_tiny_imagenet, form) for form in ("folder", "zip", "parquet")),
    ("mnist", files.write_mnist, "gzip"),
    ("fashion-mnist", files.write_mnist, "plain"),
]
each_form = pytest.mark.parametrize(
    ("name", "write", "form"), FORMS, ids=[f"{name}-{form}" for name, _, form in FORMS]
)
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@each_form
def test_every_format_gives_what_was_written(name, write, form, root, load, assert_same):
    written = write(root / name, 20, 10, form=form)
    before = contents(root)
    for folder in (root, root / name):
        data = load(name, folder)
        assert_same(data.train, written["train"])
        assert_same(data.test, written["test"])
    assert isinstance(data.train.images, np.memmap)
    assert len(data.classes) == {"cifar100": 100, "tiny-imagenet": 200}.get(name, 10)
    assert data.augment == (("crop", "flip") if name[:4] in ("cifa", "tiny") else ())
    assert contents(root) == before, "the data folder may be read-only"


@each_form
def test_a_truncated_file_is_named(name, write, form, root, load):
    write(root / name, 20, 10, form=form)
    paths = [path for path in root.rglob("*") if path.is_file() and "test" not in path.parts]
    path = max(paths, key=lambda path: (path.suffix != ".txt", path.stat().st_size))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    with pytest.raises(pr.InputError, match=path.name) as error:
        load(name)
    assert not isinstance(error.value, pr.MissingDataError)


@pytest.mark.parametrize(
    ("name", "write", "form"),
    [
        ("cifar10", files.write_cifar10, "binary-archive"),
        ("svhn", files.write_svhn, "mat"),
        ("mnist", files.write_mnist, "gzip"),
    ],
)
def test_a_flipped_bit_in_a_compressed_file_is_noticed(name, write, form, root, load):
    write(root / name, form=form)
    path = max((root / name).iterdir(), key=lambda path: path.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(pr.InputError, match=path.name):
        load(name)


@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100", "SVHN"])
def test_torchvision_reads_the_same(name, root, load, assert_same, monkeypatch):
    for module in (torchvision.datasets.cifar, torchvision.datasets.svhn):
        monkeypatch.setattr(module, "check_integrity", lambda *_: True)
    getattr(files, f"write_{name.lower()}")(root)
    theirs = getattr(torchvision.datasets, name)(root)
    expected = (
        (theirs.data, theirs.labels)
        if name == "SVHN"
        else (theirs.data.transpose(0, 3, 1, 2), theirs.targets)
    )
    assert_same(load(name.lower()).train, expected)


def test_torchvisions_mnist_folders_are_read_alike(root, load, assert_same):
    for seed, name in enumerate(["MNIST", "FashionMNIST"]):
        for form in ("gzip", "plain"):
            files.write_mnist(root / name / "raw", form=form, seed=seed)
    for name, reader in (("mnist", "MNIST"), ("fashion-mnist", "FashionMNIST")):
        theirs = getattr(torchvision.datasets, reader)(root)
        for folder in (root, root / reader / "raw"):
            assert_same(load(name, folder).train, (theirs.data[:, None].numpy(), theirs.targets))


def test_a_part_of_a_dataset_is_announced(root, load, caplog):
    files.write_cifar10(root)
    load("cifar10")
    assert "has 20 train images, where the published cifar10 has 50,000" in caplog.text


def test_the_real_cifar10_test_split(real_data, root, load):
    """The training split, five times the size, would take too long."""
    source = real_data / "cifar10-jpeg" / "test-00000-of-00001.parquet"
    (root / source.name).symlink_to(source)
    pq.write_table(pq.read_table(source).slice(0, 10), root / "train.parquet")
    test = load("cifar10").test
    assert np.bincount(test.labels).tolist() == [1000] * 10
    last = Image.open(io.BytesIO(pq.read_table(source)["img"][-1]["bytes"].as_py()))
    np.testing.assert_array_equal(test.images[-1].transpose(1, 2, 0), last)


@pytest.mark.skipif(not DEBIAN_FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_the_real_fashion_mnist(root, load):
    (root / "mnist").symlink_to(DEBIAN_FASHION)
    with pytest.raises(pr.MissingDataError):
        load("mnist")
    data = load("fashion-mnist", root / "mnist")
    assert np.bincount(data.train.labels).tolist() == [6000] * 10
    packed = (DEBIAN_FASHION / "t10k-images-idx3-ubyte.gz").read_bytes()
    assert data.test.images.tobytes() == gzip.decompress(packed)[16:]
    assert data.train.images.mean() / 255 == pytest.approx(data.normalization.mean[0], abs=1e-4)
