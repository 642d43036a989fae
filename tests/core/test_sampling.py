import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import pacrobust as pr
from pacrobust.core.sampling import stratified, whole_groups

labellings = st.lists(st.integers(0, 5), min_size=2, max_size=60).map(np.array)


def split_of(labels):
    return pr.Split(np.zeros((len(labels), 1, 1, 1), np.uint8), labels)


@given(labellings, st.floats(0, 1))
def test_a_sample_is_that_of_a_loop_over_the_classes_on_which_stored_runs_rely(labels, share):
    order, size = np.random.RandomState(0).permutation(len(labels)), int(share * len(labels))
    progress = np.empty(len(labels))
    for label in set(labels):
        members = labels[order] == label
        progress[members] = (np.arange(members.sum()) + 0.5) / members.sum()
    expected = order[np.argsort(progress, kind="stable")[:size]]
    assert np.flatnonzero(stratified(split_of(labels), size, "")).tolist() == sorted(expected)


@given(labellings, st.integers(0, 20))
def test_every_class_changes_only_a_sample_that_lacks_one(labels, more):
    size = min(len(labels), len(set(labels)) + more)
    usual, kept = (stratified(split_of(labels), size, "", every_class=e) for e in (False, True))
    assert (kept.sum(), set(labels[kept])) == (size, set(labels))
    assert set(labels[usual]) != set(labels) or (usual == kept).all()


def test_a_held_out_share_leaves_each_class_an_image():
    labels = np.array([0] * 20 + [1, 2, 2])
    held = stratified(split_of(labels), 15, "", every_class=True, spare_one=True)
    assert (set(labels[held]), set(labels[~held])) == ({0, 2}, {0, 1, 2})


@given(labellings, st.integers(2, 12), st.integers(1, 30))
def test_groups_stay_whole_and_training_keeps_every_class(labels, count, size):
    groups = np.arange(len(labels)) * count // len(labels)
    held = whole_groups(groups, labels, size, every_class=True)
    assert not set(groups[held]) & set(groups[~held])
    assert set(labels[~held]) == set(labels)


def test_validation_gets_each_class_when_a_group_has_only_one():
    groups = np.arange(120) // 10
    held = whole_groups(groups, groups % 3, 10, every_class=True)
    assert np.bincount(groups[held] % 3).tolist() == [10, 10, 10]
