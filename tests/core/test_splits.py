import attrs
import numpy as np
import pytest

import pacrobust as pr
from pacrobust.core.splits import make_splits, require_training
from tests.small import random_split


def data_of(train, **more):
    return pr.Data(train=train, test=random_split(30, seed=1), classes=("a", "b", "c"), **more)


def splits_of(data, train_size=None, validation=None):
    return make_splits(data, train_size=train_size, test_size=None, validation=validation)


def test_validation_comes_first_and_the_rest_is_divided_without_overlap():
    data = data_of(random_split(300))
    small, large = splits_of(data, 30), splits_of(data, 90)
    assert small.validation.rows.tolist() == large.validation.rows.tolist()
    assert set(small.train.rows) < set(large.train.rows)
    parts = [small.train.rows, small.validation.rows, small.spare.rows]
    assert sorted(np.concatenate(parts)) == list(range(300))


@pytest.mark.parametrize(("images", "held"), [(300, 30), (20_000, 1000)])
def test_validation_is_a_tenth_up_to_a_thousand(images, held):
    assert len(splits_of(data_of(random_split(images))).validation) == held


def test_subsets_keep_the_classes_in_proportion():
    train = attrs.evolve(random_split(1000), labels=np.repeat([0, 1, 2], [700, 200, 100]))
    labels = splits_of(data_of(train), 50, validation=0).train.read_labels()
    assert np.bincount(labels).tolist() == [35, 10, 5]


def test_no_patient_is_in_two_splits():
    train = attrs.evolve(random_split(30), groups=np.repeat(list("abcdefghij"), 3))
    splits = splits_of(data_of(train), validation=7)
    assert len(splits.validation) == 9
    assert not set(splits.train.read_groups()) & set(splits.validation.read_groups())


def test_a_supplied_validation_split_is_used():
    splits = splits_of(data_of(random_split(60), validation=random_split(9, seed=2)))
    assert (len(splits.train), len(splits.validation)) == (60, 9)


def test_an_explicit_size_that_does_not_fit_is_an_error():
    with pytest.raises(pr.InputError, match="train_size = 300, but only 270"):
        splits_of(data_of(random_split(300)), 300)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.arange(30) % 3 + 1}, "labels from 1 to 3"),
        ({"images": np.full((30, 1, 4, 4), 255, np.float32)}, "pixels from 255 to 255"),
        ({"images": np.full((30, 1, 4, 4), np.nan, np.float32)}, "pixels from nan"),
        ({"images": np.zeros((30, 3, 4, 4), np.uint8)}, "images of shape"),
    ],
)
def test_faulty_data_is_refused_with_what_was_found(change, message):
    with pytest.raises(pr.InputError, match=message):
        splits_of(data_of(attrs.evolve(random_split(30), **change)), validation=0)


def test_a_fingerprint_follows_the_content_and_not_the_storage():
    split = random_split(10)
    rows = np.array([1, 4, 5])
    copied = pr.Split(np.asfortranarray(split.images[rows]), split.labels[rows].astype(np.int8))
    assert split.take(rows).fingerprint() == copied.fingerprint()
    assert copied.with_labels(np.array([1, 1, 1])).fingerprint() != copied.fingerprint()


def test_test_images_alone_serve_everything_but_training():
    splits = splits_of(data_of(random_split(30).take(np.zeros(0, int))))
    assert (len(splits.train), len(splits.test), splits.warnings) == (0, 30, [])
    with pytest.raises(pr.InputError, match="only `pacrobust evaluate`"):
        require_training(splits)
