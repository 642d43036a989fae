"""From a whole dataset to the images that one run trains, validates and tests on."""

import functools
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.core.data import Data, Spec, Split
from pacrobust.errors import InputError

DEFAULT_SAMPLE = 1000


@attrs.frozen(eq=False, slots=False)
class Splits:
    """A run's share of a dataset. It is the same for every seed.

    Attributes:
        data: The dataset that they come from.
        train: What the run trains on.
        validation: What chooses `best`; it may be empty.
        test: What the run is scored on.
        spare: The training images beyond `train_size`.
    """

    data: Data
    train: Split
    validation: Split
    test: Split
    spare: Split

    @property
    def spec(self) -> Spec:
        channels, height, width = self.train.shape
        return Spec(channels=channels, height=height, width=width, classes=len(self.data.classes))

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        return {name: getattr(self, name).fingerprint() for name in ("train", "validation", "test")}


def make_splits(
    data: Data, *, train_size: int | None, test_size: int | None, validation: int | None
) -> Splits:
    """Hold out the validation images first, then take the subsets."""
    if len(data.classes) < 2:
        raise InputError(f"A dataset needs at least 2 classes; this one has {list(data.classes)}.")
    if data.validation is not None:
        held, rest = sample(data.validation, validation, "evaluate.validation"), data.train
    else:
        held, rest = _hold_out(data.train, validation)
    train, spare = _divide(rest, _chosen(rest, train_size, "dataset.train_size"))
    splits = Splits(data, train, held, sample(data.test, test_size, "dataset.test_size"), spare)
    for name in ("train", "validation", "test"):
        split = getattr(splits, name)
        if not len(split) and name != "validation":
            raise InputError(f"The {name} split has no images. Check the dataset and its sizes.")
        check_split(split, splits.spec, f"The {name} split")
    return splits


def sample(split: Split, size: int | None, key: str) -> Split:
    """Return a stratified sample of this size, or everything for `None`. `key` is for errors."""
    return split.take(np.flatnonzero(_chosen(split, size, key)))


def check_split(split: Split, spec: Spec, what: str) -> None:
    """Refuse images of another shape or range, and labels outside the classes."""
    shape = (spec.channels, spec.height, spec.width)
    if split.shape != shape:
        raise InputError(f"{what} has images of shape {split.shape}, but the run's are {shape}.")
    if split.labels is not None and len(split):
        low, high = split.read_labels().min(), split.read_labels().max()
        if low < 0 or high >= spec.classes:
            raise InputError(
                f"{what} has labels from {low} to {high}, but {spec.classes} classes need 0 to "
                f"{spec.classes - 1}."
            )
    if split.images.dtype != np.uint8 and len(split):
        ranges = np.array([(chunk.min(), chunk.max()) for chunk in split.chunks()])
        if not (ranges.min() >= 0 and ranges.max() <= 1):
            raise InputError(
                f"{what} has pixels from {ranges.min():.4g} to {ranges.max():.4g}, but floats must "
                "lie in [0, 1]. Divide by 255 or undo the normalisation; it belongs in the model."
            )


def _hold_out(train: Split, size: int | None) -> tuple[Split, Split]:
    if size is None:
        size = min(DEFAULT_SAMPLE, len(train) // 10)
    if size >= len(train) > 0:
        raise InputError(
            f"evaluate.validation = {size} leaves none of the {len(train)} training images. "
            "Lower it."
        )
    groups = train.read_groups()
    if groups is None or size == 0:
        return _divide(train, _chosen(train, size, "evaluate.validation"))
    _, group_of, counts = np.unique(groups, return_inverse=True, return_counts=True)
    order = _shuffled(len(counts))
    taken = order[: np.searchsorted(counts[order].cumsum(), size) + 1]
    return _divide(train, np.isin(group_of, taken))


def _chosen(split: Split, size: int | None, key: str) -> NDArray[np.bool_]:
    """Mark `size` examples, with each class in proportion. Smaller samples nest in larger."""
    if size is None:
        size = len(split)
    if size > len(split):
        raise InputError(f"{key} = {size}, but only {len(split)} images are there. Lower it.")
    order = _shuffled(len(split))
    labels = split.read_labels()[order]
    progress = np.empty(len(split))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        progress[members] = (np.arange(len(members)) + 0.5) / len(members)
    chosen = np.zeros(len(split), bool)
    chosen[order[np.argsort(progress, kind="stable")[:size]]] = True
    return chosen


def _shuffled(count: int) -> NDArray[Any]:
    # NumPy promises that this generator's numbers never change, and stored runs rely on it.
    return np.random.RandomState(0).permutation(count)


def _divide(split: Split, chosen: NDArray[np.bool_]) -> tuple[Split, Split]:
    return split.take(np.flatnonzero(chosen)), split.take(np.flatnonzero(~chosen))
