"""Spearman's rank correlation with the gap, or the reason why there is none."""

import math

import attrs
import numpy as np

from pacrobust.report.reading import Floats

FEWEST_POINTS = 3


@attrs.frozen
class Correlation:
    """ρ over the points that have both figures, or NaN with the reason in `missing`."""

    value: float
    points: int
    missing: str = ""


def spearman(values: Floats, gaps: Floats) -> Correlation:
    """Correlate the ranks of two series. Ties share the mean of their ranks."""
    known = np.isfinite(values) & np.isfinite(gaps)
    points = int(known.sum())
    if points < FEWEST_POINTS:
        return Correlation(math.nan, points, f"it takes {FEWEST_POINTS} points with both figures")
    first, second = _centred_ranks(values[known]), _centred_ranks(gaps[known])
    for ranks, what in ((second, "the gap"), (first, "it")):
        if not ranks.any():
            return Correlation(math.nan, points, f"{what} is constant")
    scale = math.sqrt((first @ first) * (second @ second))
    return Correlation(float(first @ second) / scale, points)


def _centred_ranks(values: Floats) -> Floats:
    # Means of one constant over different numbers of seeds can differ in the last bit.
    rounded = np.array([float(f"{value:.12g}") for value in values])
    ranks: Floats = np.sign(rounded[:, None] - rounded).sum(axis=1)
    return ranks
