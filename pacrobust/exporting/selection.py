"""Which test images are exported."""

import numpy as np
from numpy.typing import NDArray

from pacrobust.core.sampling import stratified
from pacrobust.core.snapshot import Snapshot
from pacrobust.core.splits import Splits
from pacrobust.errors import InputError
from pacrobust.results.score import Score, describe_threat

DEFAULT_IMAGES = 100


def chosen_images(snapshot: Snapshot, count: int | None, score: Score | None) -> NDArray[np.int64]:
    """Return the positions of a stratified sample; with a score, of its unknown images."""
    test = snapshot.splits.test
    among = np.arange(len(test)) if score is None else _unknown(snapshot, score)
    if count is None:
        count = min(DEFAULT_IMAGES, len(among)) if score is None else len(among)
    if count > len(among):
        which = "test images are there" if score is None else "are unknown"
        raise InputError(f"{count} images are asked for, but only {len(among)} {which}. Lower it.")
    return among[stratified(test.take(among), count, "images")]


def dataset_rows(splits: Splits) -> NDArray[np.int64]:
    """Return each test image's place in the dataset's whole test split, which a run may sample."""
    whole, own = splits.data.test.rows, splits.test.rows
    if own is None:
        return np.arange(len(splits.test))
    if whole is None:
        return own
    order = np.argsort(whole, kind="stable")
    return order[np.searchsorted(whole, own, sorter=order)]


def _unknown(snapshot: Snapshot, score: Score) -> NDArray[np.int64]:
    radius = snapshot.threat.radius
    threat = describe_threat(snapshot.threat.norm, radius)
    under = score.by_threat.get(threat)
    if under is None or under.radius != radius:
        raise InputError(
            f"There is no score under {threat}, only under {', '.join(score.by_threat)}, so no "
            "image is known to be broken or verified. Score it first, or export at another radius."
        )
    if not np.array_equal(score.clean.labels, snapshot.splits.test.read_labels()):
        raise InputError("The score is of other images. Give those that it was measured on.")
    unknown = under.unbroken & ~under.verified if under.verifiers else under.unbroken
    if not unknown.any():
        raise InputError(f"No image is unknown under {threat}: each is broken or verified.")
    return np.flatnonzero(unknown)
