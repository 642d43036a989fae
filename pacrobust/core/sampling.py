"""Choosing a subset of a split. The choice is the same for every seed and in every release."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacrobust.core.data import Split
from pacrobust.errors import InputError

Flags = NDArray[np.bool_]


def stratified(
    split: Split, size: int | None, key: str, *, every_class: bool = False, spare_one: bool = False
) -> Flags:
    """Mark `size` examples, with each class in proportion. Smaller samples nest in larger.

    Args:
        split: What to choose from.
        size: How many to choose; `None` for all.
        key: The setting that gave the size, for errors.
        every_class: Take one example of each class first. A sample that has every class anyway
            stays the same.
        spare_one: Take the last example of each class last.
    """
    if size is None:
        size = len(split)
    if size > len(split):
        raise InputError(f"{key} = {size}, but only {len(split)} images are there. Lower it.")
    order = _shuffled(len(split))
    _, label, counts = np.unique(
        split.read_labels()[order], return_inverse=True, return_counts=True
    )
    rank = np.empty(len(split))
    rank[np.argsort(label, kind="stable")] = np.arange(len(split))
    rank -= (counts.cumsum() - counts)[label]
    progress = (rank + 0.5) / counts[label]
    progress[every_class & (rank == 0)] -= 1
    progress[spare_one & (rank == counts[label] - 1)] += 2
    chosen = np.zeros(len(split), bool)
    chosen[order[np.argsort(progress, kind="stable")[:size]]] = True
    return chosen


def whole_groups(
    groups: NDArray[Any], labels: NDArray[np.int64], size: int, *, every_class: bool = False
) -> Flags:
    """Mark whole groups until they hold `size` examples, and never all of them if that can be.

    With `every_class`, no class loses its last group, and each is marked if it can spare one.
    """
    _, group_of, counts = np.unique(groups, return_inverse=True, return_counts=True)
    order = _shuffled(len(counts))
    chosen = np.isin(group_of, order[: np.searchsorted(counts[order].cumsum(), size) + 1])
    on_both_sides = np.intersect1d(labels[chosen], labels[~chosen])
    if not chosen.all() and (not every_class or len(on_both_sides) == len(np.unique(labels))):
        return chosen
    pairs = np.unique(np.column_stack([group_of, labels]), axis=0)
    classes_of = np.split(pairs[:, 1], np.flatnonzero(np.diff(pairs[:, 0])) + 1)
    groups_left = np.bincount(pairs[:, 1])
    marked, taken, total = np.zeros(len(groups_left), bool), np.zeros(len(counts), bool), 0
    for filling in (False, True):
        for group in order[~taken[order]]:
            classes = classes_of[group]
            wanted = total < size if filling else not marked[classes].all()
            if wanted and (groups_left[classes] > 1).all():
                groups_left[classes] -= 1
                marked[classes], taken[group], total = True, True, total + counts[group]
    return taken[group_of] if total or every_class else chosen


def _shuffled(count: int) -> NDArray[Any]:
    # NumPy promises that this generator's numbers never change, and stored runs rely on it.
    return np.random.RandomState(0).permutation(count)
