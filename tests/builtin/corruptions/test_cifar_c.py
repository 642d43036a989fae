"""The published layout, on small files made here and a loopback server."""

import hashlib
import shutil
import tarfile

import attrs
import numpy as np
import pytest

import pacrobust as pr
from pacrobust.core.distorting import sample_distortions
from pacrobust.core.splits import make_splits
from pacrobust.suites.downloads import fetch
from pacrobust_builtin.corruptions.cifar_c import EXTRA, TYPES, Cifar10C, Cifar100C
from pacrobust_builtin.datasets import cifar10, cifar100
from pacrobust_builtin.datasets.files.download import Remote
from tests import dataset_files

SIZE = 20
LABELS = np.arange(SIZE) % 10
CLEAN = np.random.default_rng(0).integers(0, 256, (SIZE, 32, 32, 3), np.uint8)
NUMBERS = tuple("0123456789")
SUITE = """
[runs.a]
dataset = "cifar10"
model = { name = "mlp", widths = [2] }
method = "standard"
train.epochs = 1
probe.every = 0
evaluate = { every = 0, attacks = [], pr.draws = 0, corruptions = ["cifar10-c"] }
"""


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """An image's first pixel holds its type, its severity and its label."""
    folder = tmp_path_factory.mktemp("published") / "CIFAR-10-C"
    folder.mkdir()
    np.save(folder / "labels.npy", np.tile(LABELS, 5).astype(np.uint8))
    for number, name in enumerate(TYPES + EXTRA):
        images = np.tile(CLEAN // 2 + 60, (5, 1, 1, 1))
        images[:, 0, 0] = [(number, s, label) for s in range(1, 6) for label in LABELS]
        np.save(folder / f"{name}.npy", images)
    with tarfile.open(folder.with_suffix(".tar"), "w") as archive:
        archive.add(folder, folder.name)
    return folder


@pytest.fixture(autouse=True)
def _mirrored(server, published, monkeypatch):
    digest = hashlib.md5(published.with_suffix(".tar").read_bytes()).hexdigest()
    for cls in (Cifar10C, Cifar100C):
        monkeypatch.setattr(cls, "remote", Remote(f"{server.url}/{cls.remote.name}", digest))


def sampled(root, corruption=None, classes=cifar10.ORIGINAL.classes, test_size=None, **changes):
    """The dataset has the same images in another order."""
    arrays = {"images": CLEAN.transpose(0, 3, 1, 2)[::-1], "labels": LABELS[::-1]} | changes
    data = pr.Data(train=pr.Split(**arrays), test=pr.Split(**arrays), classes=classes)
    splits = make_splits(data, train_size=None, test_size=test_size, validation=0)
    return sample_distortions(corruption or Cifar10C(), attrs.evolve(splits, root=root))


@pytest.mark.parametrize("form", ["CIFAR-10-C", "CIFAR-10-C.tar", "cifar10/CIFAR-10-C.tar", ""])
def test_each_distortion_has_its_own_images_and_labels(form, published, tmp_path, server):
    (tmp_path / "cifar10").mkdir()
    if form:
        (tmp_path / form).symlink_to(published.with_name(form.rpartition("/")[2]))
    found = sampled(tmp_path if form else published, Cifar10C(extra=True))
    assert (len(found), sum(each.distortion.in_mean for each in found)) == (95, 75)
    for each in found:
        kind, severity = (TYPES + EXTRA).index(each.distortion.name), each.distortion.severity
        expected = [[kind, severity, label] for label in each.images.read_labels()]
        assert each.images.read_images()[:, :, 0, 0].tolist() == expected
        assert isinstance(each.images.images, np.memmap)
    assert not server.requests


def test_the_sample_follows_test_size_unless_it_has_a_size(published):
    assert sorted(sampled(published, test_size=10)[0].images.read_labels()) == list(range(10))
    assert len(sampled(published, Cifar10C(size=15), test_size=10)[0].images) == 15
    with pytest.raises(pr.InputError, match="size = 21, but only 20"):
        sampled(published, Cifar10C(size=21))


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"classes": cifar10.ORIGINAL.classes[::-1]}, "in that order"),
        ({"classes": cifar100.ORIGINAL.classes}, "in that order"),
        ({"images": np.zeros((SIZE, 1, 28, 28), np.uint8)}, "shape"),
        ({"classes": NUMBERS, "labels": LABELS}, "another label"),
        ({"classes": NUMBERS, "images": CLEAN.transpose(0, 3, 2, 1)}, "nothing shows"),
    ],
)
def test_other_data_is_refused(changes, phrase, published):
    with pytest.raises(pr.InputError, match=phrase):
        sampled(published, **changes)


def test_numbered_classes_are_recognised_by_their_images(published):
    assert len(sampled(published, classes=NUMBERS)) == 75


def test_cifar_100_does_not_take_the_files_of_cifar_10(published, tmp_path):
    (tmp_path / published.name).symlink_to(published)
    with pytest.raises(pr.MissingDataError, match=r"CIFAR-100-C\.tar"):
        sampled(tmp_path, Cifar100C(), cifar100.ORIGINAL.classes)
    shutil.copytree(published, tmp_path / "CIFAR-100-C", dirs_exist_ok=True)
    assert len(sampled(tmp_path, Cifar100C(), cifar100.ORIGINAL.classes)) == 75


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("fog", np.array([{}], object), "holds object"),
        ("fog", CLEAN, "is due"),
        ("fog", np.zeros((100, 32, 32, 3), np.int16), "is due"),
        ("fog", None, "cut short"),
        ("labels", np.arange(100) // 10, "repeated"),
        ("labels", np.tile(LABELS + 1, 5), "from 0 to 9"),
    ],
)
def test_a_damaged_file_is_named(name, content, phrase, published, tmp_path):
    file = shutil.copytree(published, tmp_path / published.name) / f"{name}.npy"
    if content is None:
        file.write_bytes(file.read_bytes()[:-1])
    else:
        np.save(file, content)
    with pytest.raises(pr.InputError, match=f"{name}.npy.*{phrase}"):
        sampled(tmp_path)


def test_missing_files_stop_a_suite_before_it_trains_and_are_fetched_once(
    published, tmp_path, server
):
    data, suite = tmp_path / "data", tmp_path / "suite.toml"
    dataset_files.write_standard(data, 20, 10)
    suite.write_text(SUITE, encoding="utf-8")
    with pytest.raises(pr.MissingDataError, match="Cannot download"):
        pr.bench(suite, out=tmp_path / "out", data=data, device="cpu", progress=False)
    assert not (tmp_path / "out").exists()
    server.files["CIFAR-10-C.tar"] = published.with_suffix(".tar").read_bytes()
    assert "The corruption cifar10-c is ready" in fetch(str(suite), data)
    run = pr.bench(suite, out=tmp_path / "out", data=data, device="cpu", progress=False)["a", 0]
    assert run.evaluation["last"].corruptions["cifar10-c"].correct.shape == (75, 10)
    assert server.requests == ["CIFAR-10-C.tar"] * 2
