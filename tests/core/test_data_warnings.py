import attrs
import numpy as np
import pytest

import pacrobust as pr
from pacrobust.core.splits import make_splits
from tests.small import bench, random_split

TRAIN, TEST = random_split(300), random_split(200, seed=1)


def said(train=TRAIN, test=TEST, held=None, **options):
    data = pr.Data(train=train, test=test, validation=held, classes=("a", "b", "c"))
    sizes = {"train_size": None, "test_size": None, "validation": None}
    return " ".join(make_splits(data, **sizes | options).warnings)


def with_copies(count):
    return attrs.evolve(TEST, images=np.concatenate([TRAIN.images[:count], TEST.images[count:]]))


def scaled(split, factor, offset=0):
    return attrs.evolve(split, images=split.images * np.float32(factor) + np.float32(offset))


def test_a_few_true_duplicates_are_quiet_however_small_the_subset():
    assert {said(test=with_copies(2), test_size=size) for size in (None, 3, 50, 150)} == {""}


def test_copies_are_counted_in_any_number_type():
    as_bytes = attrs.evolve(TRAIN, images=np.rint(TRAIN.images * 255).astype(np.uint8))
    found = said(as_bytes, with_copies(20), validation=0)
    assert "20 of the 200 test images are also training images" in found


def test_distinct_points_in_a_plane_are_no_copies():
    assert said(*(random_split(5000, (1, 1, 2), seed=seed) for seed in (0, 1))) == ""


def test_validation_leaks_through_oversampling_or_by_being_the_test_split():
    assert "validation images are also training" in said(TRAIN.take(np.arange(300) % 60))
    assert "200 of the 200 test images are also validation" in said(held=TEST)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [("P-01", "p1", True), (7, 7.0, True), ("007", " 7", True), ("1-23", "12-3", False)],
)
def test_one_group_in_two_spellings(one, other, same):
    train, test = (
        attrs.evolve(s, groups=np.full(len(s), g)) for s, g in ((TRAIN, one), (TEST, other))
    )
    assert ("share groups" in said(train, test, validation=0)) == same


def test_a_narrow_range_shows_despite_a_hot_pixel_or_an_offset():
    dark = scaled(TRAIN, 1 / 16)
    dark.images[0, 0, 0, 0] = 1
    assert "between 0.0000 and 0.0625" in said(dark, scaled(TEST, 1 / 16))
    assert "small part of the range" in said(scaled(TRAIN, 0.03, 0.5), scaled(TEST, 0.03, 0.5))
    assert "different scales" in said(test=scaled(TEST, 1 / 16))


def test_each_subset_names_the_class_that_it_lost_and_the_option_keeps_it():
    train, test = (s.with_labels(np.r_[2, 2, np.arange(len(s) - 2) % 2]) for s in (TRAIN, TEST))
    sizes = {"train_size": 12, "test_size": 10, "validation": 11}
    found = said(train, test, **sizes)
    for subset in ("12 training", "10 test", "11 validation"):
        assert f"The {subset} images lack 1 of the 3 classes: 'c'" in found
    assert said(train, test, **sizes, every_class=True) == ""


def test_a_suite_says_it_once_before_training_and_stores_it(tmp_path, capsys):
    changes = {"dataset__test_size": 5, "evaluate__test_size": 3, "train__epochs": 1}
    run = bench(tmp_path, probe__every=0, **changes)["at", 0]
    printed = capsys.readouterr().err
    for text in ("The 5 test images lack 5 of the 10", "The 3 images of evaluate.test_size lack 2"):
        assert printed.count(text) == 1
        assert any(text in note.text for note in run.notes)


def test_the_published_images_are_quiet(real_data):
    data = pr.registry.create("dataset", "cifar10").load(real_data)
    assert make_splits(data, train_size=None, test_size=None, validation=None).warnings == []
