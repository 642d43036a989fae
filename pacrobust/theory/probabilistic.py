"""The AT-PR paper's formulas for probabilistic robustness (Zhang et al., ICCV 2025)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from pacrobust.errors import InputError
from pacrobust.theory import arguments

# Probabilities that were normalised in float32 sum to 1 within this.
_ROUNDING = 1e-6


def published_pr_bound(
    error: float, *, kl: float, examples: int, total_variation: float, delta: float = 0.05
) -> float:
    """Return the paper's sketch, R̂ + TV + √((KL + ln(1/δ))/(2n)). It is not a certificate.

    The theorem that it follows has a further ln(2√n) beside ln(1/δ). A result of 1 or more
    says nothing.

    Args:
        error: R̂, the share of perturbed training examples that are misclassified.
        kl: KL(posterior‖prior).
        examples: n.
        total_variation: The distance, in [0, 1], between the perturbations that R̂ was measured
            on and those met at test time. It is 0 if they have the same distribution.
        delta: δ.
    """
    penalty = arguments.number("kl", kl) - math.log(arguments.probability("delta", delta))
    return (
        arguments.number("error", error, high=1)
        + arguments.number("total_variation", total_variation, high=1)
        + math.sqrt(penalty / (2 * arguments.count("examples", examples, low=1)))
    )


def basin_coverage(probabilities: ArrayLike, *, starts: int) -> tuple[float, float]:
    """Bracket the chance that N random starts reach every one of K basins.

    Args:
        probabilities: P_k, the chance that one start ends in basin k. They sum to at most 1.
        starts: N.

    Returns:
        The lower bound max(0, 1 − Σ(1 − P_k)ᴺ), and the paper's Π[1 − (1 − P_k)ᴺ]. That treats
        the basins as independent while they compete for the starts, so it is an upper bound.
    """
    chances = arguments.per_mode("probabilities", probabilities, low=0)
    if chances.sum() > 1 + _ROUNDING:
        raise InputError(
            f"probabilities sum to {chances.sum():g}, but a start ends in one basin at most. "
            "Give fractions that sum to 1 or less."
        )
    missed = (1 - np.minimum(chances, 1)) ** arguments.count("starts", starts)
    return max(0.0, 1 - float(missed.sum())), float(np.prod(1 - missed))
