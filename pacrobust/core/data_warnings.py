"""Faults of a run's images that would bend its scores: leaks, pixel scales and lost classes."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from pacrobust.core.data import Data, Split, Survey, survey

LEAK_SHARE = 0.01
"""Published datasets hold a few true duplicates. More than this share is a leak."""

_NARROW = 0.26  # 14 bits of 16 are a quarter
_OTHER_SCALE = 3
_SHOWN = 5
Surveyor = Callable[[Split], Survey]
"""`survey`, with a memory for the images that are compared several times."""

_NAMES = {"train": "training", "validation": "validation", "test": "test"}


def count_shared(split: Split, other: Split, survey: Surveyor = survey) -> int:
    """Count the images of a split that equal one of the other's, at 8 bits."""
    return int(np.isin(survey(split).hashes, survey(other).hashes).sum())


def copies(
    data: Data, train: Split, validation: Split, test: Split, survey: Surveyor
) -> Iterator[str]:
    """Find scored images that are also trained on.

    The whole dataset decides whether it leaks, since one true duplicate is a large share of a
    small subset.
    """

    def leaks(split: Split, other: Split) -> bool:
        return count_shared(split, other, survey) > LEAK_SHARE * len(split)

    whole = survey(data.train).hashes
    if data.validation is None:
        repeats = len(whole) - len(np.unique(whole)) > LEAK_SHARE * len(whole)
    else:
        repeats = leaks(data.validation, data.train)
    cases = [
        ("test", test, "training", train, leaks(data.test, data.train)),
        ("validation", validation, "training", train, repeats),
        ("test", test, "validation", validation, leaks(data.test, data.validation or data.train)),
    ]
    for name, split, other_name, other, leaky in cases:
        if leaky and (count := count_shared(split, other, survey)):
            yield (
                f"{count:,} of the {len(split):,} {name} images are also {other_name} images, so "
                "their scores are too high. Remove the copies, or split before oversampling."
            )


def respelt_groups(splits: Mapping[str, Split]) -> Iterator[str]:
    """Find a group that is in two splits, in any spelling."""
    spellings = {
        name: {_group_key(group): group for group in np.unique(groups.astype(str)).tolist()}
        for name, split in splits.items()
        if (groups := split.read_groups()) is not None
    }
    for (one, first), (other, second) in itertools.combinations(spellings.items(), 2):
        if shared := [f"{first[key]!r} and {second[key]!r}" for key in first if key in second]:
            yield (
                f"The {_NAMES[one]} and {_NAMES[other]} images seem to share groups, which would "
                f"inflate the scores: {_some(shared)}. Give each group one spelling and one split."
            )


def pixel_scales(splits: Mapping[str, Split], survey: Surveyor) -> Iterator[str]:
    """Find images that use a small part of the range, in which a radius means far more."""
    surveys = {_NAMES[name]: survey(split) for name, split in splits.items() if len(split)}
    whites = {name: float(np.median(each.highest)) for name, each in surveys.items()}
    dark, bright = min(whites, key=whites.__getitem__), max(whites, key=whites.__getitem__)
    low = np.quantile(np.concatenate([each.lowest for each in surveys.values()]), 0.01)
    high = np.quantile(np.concatenate([each.highest for each in surveys.values()]), 0.99)
    if whites[bright] > _OTHER_SCALE * whites[dark]:
        yield (
            f"The splits seem to be on different scales: the brightest pixel of a typical {bright} "
            f"image is {whites[bright]:.3g}, and of a {dark} image {whites[dark]:.3g}. Save them "
            "on one scale."
        )
    elif high - low < _NARROW:
        yield (
            f"The pixels lie between {low:.4f} and {high:.4f}, a small part of the range from 0 to "
            "1 that a radius is measured in. Scale them, or state their scale as the dataset's "
            "pixel_range, such as [0, 4095] for 12 bits."
        )


def lost_classes(part: Split, whole: Split, classes: Sequence[str], what: str) -> Iterator[str]:
    """Find the classes that a subset of our own choosing lacks."""
    if not len(part):
        return
    present = np.unique(whole.read_labels())
    if lost := [repr(classes[label]) for label in np.setdiff1d(present, part.read_labels())]:
        remedy = "Set dataset.every_class = true" if len(part) >= len(present) else "Take more"
        yield (
            f"The {len(part):,} {what} lack {len(lost)} of the {len(present)} classes: "
            f"{_some(lost)}. {remedy}, or add images of those classes."
        )


def _group_key(group: str) -> tuple[str, ...]:
    """Make "P-01", "p1" and "P_1.0" the same, but not "1-23" and "12-3"."""
    text = re.sub(r"\.0+$", "", unicodedata.normalize("NFKC", group).casefold().strip())
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", text)) or (group,)


def _some(items: Iterable[str]) -> str:
    names = list(items)
    return ", ".join(names[:_SHOWN]) + (", …" if len(names) > _SHOWN else "")
