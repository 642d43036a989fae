"""Accuracy under corruptions and other perturbations without a ball."""

import json
from collections.abc import Mapping

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.errors import InputError, suggest
from pacrobust.results.outcomes import Counts, Flags, Share


@attrs.frozen(kw_only=True, eq=False)
class CorruptionOutcome:
    """The verdicts under each distortion of one corruption.

    Attributes:
        corruption: Its name and options as JSON.
        fingerprint: A hash of the images and labels that it started from.
        types: The type of each distortion, as JSON.
        severities: The severity of each distortion; 0 where its type has none.
        in_mean: Whether each distortion counts in `accuracy`.
        labels: Each image's class. Stored images have their own order.
        correct: A row for each distortion, and a column for each image.
        seconds: How long it took.
    """

    corruption: str
    fingerprint: str
    types: str
    severities: Counts
    in_mean: Flags
    labels: Counts
    correct: Flags
    seconds: float = 0.0

    @property
    def names(self) -> NDArray[np.str_]:
        """The type of each distortion."""
        return np.array(json.loads(self.types), dtype=np.str_)

    @property
    def accuracy(self) -> Share:
        """The mean over distortions. Its interval counts each image once."""
        return self.accuracy_of()

    def accuracy_of(self, name: str | None = None, severity: int | None = None) -> Share:
        """Return the mean accuracy of one type, at one severity, or both."""
        return Share.of(self.by_image(name, severity))

    def by_image(self, name: str | None = None, severity: int | None = None) -> NDArray[np.float64]:
        """Return the share of these distortions that each image survives."""
        rows = self.in_mean if name is None else self.names == name
        if not rows.any():
            raise InputError(f"'{name}' was not scored. {suggest(str(name), self.names.tolist())}")
        known = sorted(set(self.severities[rows].tolist()))
        if severity is not None and severity not in known:
            raise InputError(f"The severity {severity} was not scored. Choose from {known}.")
        rows = rows if severity is None else rows & (self.severities == severity)
        shares: NDArray[np.float64] = self.correct[rows].mean(axis=0)
        return shares


def describe_corruptions(outcomes: Mapping[str, CorruptionOutcome]) -> list[tuple[str, str]]:
    """Return a title and a figure for each corruption."""
    lines = []
    for label, outcome in outcomes.items():
        count = int(outcome.in_mean.sum())
        mean = f", mean of {count} distortions" if count > 1 else ""
        lines.append((f"corruption {label}{mean}", str(outcome.accuracy)))
    return lines
