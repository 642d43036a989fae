"""The two sums over the top modes that the dynamics paper plots. They are not a bound."""

import math

import attrs
import numpy as np
from numpy.typing import ArrayLike

from pacrobust.errors import InputError
from pacrobust.theory import arguments
from pacrobust.theory.arguments import Floats


@attrs.frozen
class BoundTerms:
    """Sums over the modes with a finite, positive variance.

    Two records can be compared only if their `modes` are equal. With no mode, the sums are 0.

    Attributes:
        trace: Σλσ².
        entropy: −Σ ln σ².
        net_entropy: −Σ ln(σ²/η), without the learning rate's own part. None at η = 0.
        modes: How many modes were summed.
        left_out: How many were not, being unstable or without variance.
    """

    trace: float
    entropy: float
    net_entropy: float | None
    modes: int
    left_out: int


def bound_terms(curvature: ArrayLike, variance: ArrayLike, *, lr: float) -> BoundTerms:
    """Sum the bound terms, leaving out each mode whose σ² is `inf` or 0.

    Raises:
        InputError: A variance is NaN or negative.
    """
    values, variances, left_out = usable_modes(curvature, variance)
    lr = arguments.number("lr", lr)
    entropy = float(np.sum(-np.log(variances)))
    return BoundTerms(
        trace=float(values @ variances),
        entropy=entropy,
        net_entropy=entropy + len(values) * math.log(lr) if lr else None,
        modes=len(values),
        left_out=left_out,
    )


def usable_modes(curvature: ArrayLike, variance: ArrayLike) -> tuple[Floats, Floats, int]:
    """Return λ and σ² of the modes that enter a sum, and how many do not."""
    values = arguments.per_mode("curvature", curvature)
    variances = np.atleast_1d(arguments.real("variance", variance, low=0, allow_inf=True))
    if variances.shape != values.shape:
        raise InputError(
            f"curvature has shape {values.shape} and variance has shape {variances.shape}. Give "
            "one variance for each mode."
        )
    kept = np.isfinite(variances) & (variances > 0)
    return values[kept], variances[kept], int(np.sum(~kept))
