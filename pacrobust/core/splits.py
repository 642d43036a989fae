"""From a whole dataset to the images that one run trains, validates and tests on."""

import functools
from pathlib import Path

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.core import data_warnings
from pacrobust.core.data import Data, Spec, Split, survey
from pacrobust.core.sampling import stratified, whole_groups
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
        every_class: Whether its subsets take an image of each class first.
        root: The data folder, where corruptions find their files.
    """

    data: Data
    train: Split
    validation: Split
    test: Split
    spare: Split
    every_class: bool = False
    root: Path = Path()

    @property
    def spec(self) -> Spec:
        channels, height, width = self.train.shape
        return Spec(channels=channels, height=height, width=width, classes=len(self.data.classes))

    @property
    def original_labels(self) -> NDArray[np.int64]:
        """The labels of `train` as the dataset has them, before any `label_noise`."""
        return attrs.evolve(self.train, labels=self.data.train.labels).read_labels()

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        return {name: getattr(self, name).fingerprint() for name in ("train", "validation", "test")}

    @functools.cached_property
    def warnings(self) -> list[str]:
        """What about these images would bend a score."""
        data, once = self.data, functools.cache(survey)
        named = {"train": self.train, "validation": self.validation, "test": self.test}
        subsets = {
            "training images": (self.train, data.train),
            "validation images": (self.validation, data.validation or data.train),
            "test images": (self.test, data.test),
        }
        found = [
            *data_warnings.copies(data, **named, survey=once),
            *data_warnings.respelt_groups(named),
            *data_warnings.pixel_scales(named, once),
        ]
        for what, (part, whole) in subsets.items():
            found += data_warnings.lost_classes(part, whole, data.classes, what)
        return found

    def sample(self, split: Split, size: int | None, key: str) -> Split:
        """Return a stratified sample of one of them."""
        return sample(split, size, key, every_class=self.every_class)


def make_splits(
    data: Data,
    *,
    train_size: int | None,
    test_size: int | None,
    validation: int | None,
    every_class: bool = False,
) -> Splits:
    """Hold out the validation images first, then take the subsets. Training may be empty."""
    if len(data.classes) < 2:
        raise InputError(f"A dataset needs at least 2 classes; this one has {list(data.classes)}.")
    if data.validation is not None:
        held = sample(data.validation, validation, "evaluate.validation", every_class=every_class)
        rest = data.train
    else:
        held, rest = _hold_out(data.train, validation, every_class)
    trained = stratified(rest, train_size, "dataset.train_size", every_class=every_class)
    train, spare = _divide(rest, trained)
    test = sample(data.test, test_size, "dataset.test_size", every_class=every_class)
    splits = Splits(data, train, held, test, spare, every_class)
    if not len(test):
        raise InputError("The test split has no images. Check the dataset and its sizes.")
    for name in ("train", "validation", "test"):
        check_split(getattr(splits, name), splits.spec, f"The {name} split")
    return splits


def require_training(splits: Splits) -> None:
    """Refuse test images alone, for whatever trains or probes."""
    if not len(splits.train):
        raise InputError(
            "The train split has no images, so this data serves only `pacrobust evaluate`. Add a "
            "split named train, or check the dataset's sizes, `test_share` and `classes`."
        )


def sample(split: Split, size: int | None, key: str, *, every_class: bool = False) -> Split:
    """Return a stratified sample of this size, or everything for `None`. `key` is for errors."""
    return split.take(np.flatnonzero(stratified(split, size, key, every_class=every_class)))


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
        found = survey(split)
        darkest, brightest = found.lowest.min(), found.highest.max()
        if not (darkest >= 0 and brightest <= 1):
            raise InputError(
                f"{what} has pixels from {darkest:.8g} to {brightest:.8g}, but floats must lie in "
                "[0, 1]. Clip rounding errors, divide by 255, or undo the normalisation; it "
                "belongs in the model."
            )


def _hold_out(train: Split, size: int | None, every_class: bool) -> tuple[Split, Split]:
    if size is None:
        size = min(DEFAULT_SAMPLE, len(train) // 10)
    if size >= len(train) > 0:
        raise InputError(
            f"evaluate.validation = {size} leaves none of the {len(train)} training images. "
            "Lower it."
        )
    groups = train.read_groups()
    if groups is None or size == 0 or not len(train):
        key = "evaluate.validation"
        held = stratified(train, size, key, every_class=every_class, spare_one=every_class)
    else:
        held = whole_groups(groups, train.read_labels(), size, every_class=every_class)
    return _divide(train, held)


def _divide(split: Split, chosen: NDArray[np.bool_]) -> tuple[Split, Split]:
    return split.take(np.flatnonzero(chosen)), split.take(np.flatnonzero(~chosen))
