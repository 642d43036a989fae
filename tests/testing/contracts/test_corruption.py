"""Each check fails on a corruption with the fault that it is for."""

import itertools

import pytest

import pacrobust as pr
from pacrobust.testing import check
from tests.small import random_split

SPEC = pr.Spec(channels=3, height=4, width=4, classes=3)
ONE = [pr.Distortion("dim", 1)]
TICKS = itertools.count(2)


def checked(corrupt=lambda images: [images / 2], distortions=lambda root: ONE):
    members = {
        "corrupt": lambda _, images, *__: corrupt(images),
        "distortions": lambda _, data, root: distortions(root),
    }
    return check(type("Variant", (pr.Corruption,), members)(), spec=SPEC)


def stored(*classes, shape=(3, 4, 4)):
    splits = [random_split(6, shape, count) for count in classes]
    return lambda root: [pr.Distortion("copy", n, images=split) for n, split in enumerate(splits)]


@pytest.mark.parametrize(
    ("corrupt", "name", "phrase"),
    [
        (lambda x: [x + 0.5], "images", "clamp"),
        (lambda x: [x / x], "images", "nan"),
        (lambda x: [x[:, :1]], "images", "shape"),
        (lambda x: [x.byte()], "images", "floats"),
        (lambda x: x / 2, "images", "Yield each"),
        (lambda x: [], "images", "nothing"),
        (lambda x: [x], "images", "as they are"),
        (lambda x: [x.transpose(2, 3)], "other shapes", "shape"),
        (lambda x: [x / next(TICKS)], "determinism", "different answers"),
        (lambda x: [x.div_(2)], "side effects", "in place"),
    ],
)
def test_faulty_images(corrupt, name, phrase):
    assert phrase in checked(corrupt).failed[name]


@pytest.mark.parametrize(
    ("distortions", "name", "phrase"),
    [
        (lambda root: ["dim"], "images", "pacrobust.Distortion"),
        (lambda root: ONE * 2, "images", "twice"),
        (lambda root: [pr.Distortion("dim", 0.5)], "images", "whole number"),
        (lambda root: [pr.Distortion("dim", in_mean=False)], "images", "counts in its mean"),
        (lambda root: [pr.Distortion("dim", next(TICKS))], "determinism", "Two calls"),
        (lambda root: (root / "absent.npy").read_bytes(), "missing files", "MissingDataError"),
        (stored(3, 2), "images", "same images in one order"),
        (stored(4), "images", "labels from 0 to 3"),
        (stored(3, shape=(1, 4, 4)), "images", "shape"),
    ],
)
def test_faulty_lists(distortions, name, phrase):
    assert phrase in checked(distortions=distortions).failed[name]


def test_sound_ones_pass():
    checked().require()
    checked(lambda x: [x], stored(3, 3)).require()
