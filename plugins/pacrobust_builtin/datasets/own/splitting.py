"""From the splits that a user has to the ones that a run needs."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.own.split_names import SPLITS, settled, split_named


def by_name(images: pr.Split, names: NDArray[Any], source: object) -> dict[str, pr.Split]:
    """Divide images by a column that names each one's split."""
    words, positions = np.unique(names.astype(str), return_inverse=True)
    splits = [split_named(word) or "" for word in words.tolist()]
    if unknown := [word for word, split in zip(words.tolist(), splits, strict=True) if not split]:
        raise pr.InputError(
            f"{source} has the splits {some(map(repr, unknown))}. Use train, val and test."
        )
    meant = np.array([settled(split, set(splits)) for split in splits])
    for split in np.unique(meant):
        spellings = {word.strip().lower() for word in words[meant == split].tolist()}
        if len(spellings) > 1 and not spellings <= SPLITS.keys():
            raise pr.InputError(
                f"In {source}, {some(map(repr, sorted(spellings)))} would be one {split} split. "
                "Use train, val and test."
            )
    meant = meant[positions]
    return {name: images.take(np.flatnonzero(meant == name)) for name in set(meant.tolist())}


def arrange(
    given: Mapping[str, pr.Split], classes: tuple[str, ...], test_share: float, source: object
) -> pr.Data:
    """Return the given splits, with a test split if there was none, after checking them.

    Test images alone get an empty training split.
    """
    splits = dict(given)
    _check_groups(splits, source)
    if list(splits) == ["train"] and test_share == 1:
        splits = {"test": splits["train"]}
    if "train" not in splits:
        if len(splits) > 1:
            log.warning("%s has no training split, so its validation images are ignored.", source)
        test = splits["test" if "test" in splits else "validation"]
        return pr.Data(train=test.take(np.zeros(0, np.int64)), test=test, classes=classes)
    if "test" not in splits and "validation" in splits:
        splits["test"] = splits.pop("validation")
        log.warning(
            "%s has no test split, so its validation images are the test split, and "
            "validation images are held out of its training split.",
            source,
        )
    elif "test" not in splits:
        splits["train"], splits["test"] = _hold_out(splits["train"], test_share, source)
    _check_classes(splits, classes, source)
    return pr.Data(
        train=splits["train"],
        test=splits["test"],
        validation=splits.get("validation"),
        classes=classes,
    )


def _hold_out(images: pr.Split, share: float, source: object) -> tuple[pr.Split, pr.Split]:
    """Set aside that share of each class's groups; an image without a group is its own."""
    labels, groups = images.read_labels(), images.read_groups()
    names, units = np.unique(
        np.arange(len(labels)) if groups is None else groups, return_inverse=True
    )
    # A group of several classes counts towards its rarest, which needs it most.
    by_rarity = np.argsort(np.bincount(labels)[labels], kind="stable")
    _, first = np.unique(units[by_rarity], return_index=True)
    strata = defaultdict(list)
    for unit, label in enumerate(labels[by_rarity[first]].tolist()):
        strata[label].append(unit)
    chosen: list[int] = []
    for members in strata.values():
        # A hash shuffles alike in every version of every library.
        members.sort(key=lambda unit: hashlib.sha256(ascii(str(names[unit])).encode()).digest())
        chosen += members[: min(max(round(share * len(members)), 1), len(members) - 1)]
    if not chosen:
        raise pr.InputError(
            f"{source} cannot be split: no class has two images of different groups. "
            "Add images, give a test split, or set test_share = 1 to evaluate on them all."
        )
    test = np.isin(units, chosen)
    log.info(
        "%s has no test split: %s of its %s images become one. With test_share = 1 all of them do.",
        *(source, test.sum(), len(test)),
    )
    return images.take(np.flatnonzero(~test)), images.take(np.flatnonzero(test))


def _check_groups(splits: Mapping[str, pr.Split], source: object) -> None:
    found = {name: split.read_groups() for name, split in sorted(splits.items())}
    groups = {name: values.astype(str) for name, values in found.items() if values is not None}
    if groups and (lacking := found.keys() - groups.keys()):
        raise pr.InputError(f"{source} has no groups for {some(sorted(lacking))}. Add them.")
    for one, other in itertools.combinations(groups, 2):
        if (shared := np.intersect1d(groups[one], groups[other])).size:
            raise pr.InputError(
                f"In {source}, the groups {some(shared)} are in both {one} and {other}, which "
                "would inflate the scores. Keep each group in one split, or give no splits."
            )


def _check_classes(
    splits: Mapping[str, pr.Split], classes: tuple[str, ...], source: object
) -> None:
    present = {name: set(split.read_labels().tolist()) for name, split in sorted(splits.items())}
    for name, labels in present.items():
        if unseen := sorted(labels - present["train"]):
            raise pr.InputError(
                f"In {source}, the classes {some(repr(classes[i]) for i in unseen)} have {name} "
                "images but no training images. Check their spelling, or add training images."
            )
    if len(present["train"]) < 2:
        raise pr.InputError(f"{source} has images of only one class. Give it two or more.")
    for name, labels in present.items():
        if absent := [repr(text) for label, text in enumerate(classes) if label not in labels]:
            log.warning("The %s split of %s has no images of %s.", name, source, some(absent))
