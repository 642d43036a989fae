"""Clopper-Pearson (exact binomial) confidence limits for a success rate."""

import numpy as np
from numpy.typing import ArrayLike

from pacrobust.errors import InputError
from pacrobust.theory import arguments
from pacrobust.theory.arguments import Floats


def clopper_pearson(
    successes: ArrayLike, trials: ArrayLike, *, confidence: float = 0.95
) -> tuple[Floats, Floats]:
    """Return the two-sided interval (lower, upper). With no trials it is (0, 1)."""
    each_side = (1 + arguments.probability("confidence", confidence)) / 2
    return (
        clopper_pearson_lower(successes, trials, confidence=each_side),
        clopper_pearson_upper(successes, trials, confidence=each_side),
    )


def clopper_pearson_lower(
    successes: ArrayLike, trials: ArrayLike, *, confidence: float = 0.95
) -> Floats:
    """Return the one-sided limit that the true rate is at least, with this confidence."""
    from scipy.special import betainccinv  # slow to import, and most commands never need it

    hits, misses = _outcomes(successes, trials)
    level = arguments.probability("confidence", confidence)
    return np.where(hits > 0, betainccinv(np.maximum(hits, 1), misses + 1, level), 0.0)[()]


def clopper_pearson_upper(
    successes: ArrayLike, trials: ArrayLike, *, confidence: float = 0.95
) -> Floats:
    """Return the one-sided limit that the true rate is at most, with this confidence."""
    from scipy.special import betaincinv

    hits, misses = _outcomes(successes, trials)
    level = arguments.probability("confidence", confidence)
    return np.where(misses > 0, betaincinv(hits + 1, np.maximum(misses, 1), level), 1.0)[()]


def _outcomes(successes: ArrayLike, trials: ArrayLike) -> tuple[Floats, Floats]:
    hits, total = arguments.paired(
        successes=arguments.counts("successes", successes),
        trials=arguments.counts("trials", trials),
    )
    if (hits > total).any():
        raise InputError("There are more successes than trials. Check the order of the arguments.")
    return hits, total - hits
