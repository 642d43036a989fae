"""Catoni's PAC-Bayes bound, and its two ingredients for a Gaussian posterior."""

import math

import attrs
import numpy as np
from numpy.typing import ArrayLike

from pacrobust.errors import InputError
from pacrobust.theory import arguments
from pacrobust.theory.arguments import Floats

# The largest cross-entropy when probabilities are floored at 1e-4.
MAX_LOSS = math.log(1e4)
PRIOR_STD = 0.05


@attrs.frozen
class CatoniBound:
    """The four terms of Catoni's bound on the posterior's expected risk.

    Attributes:
        risk: The posterior's expected training risk.
        complexity: KL/β.
        concentration: βL²/(8n).
        confidence: −ln(α)/β.
        beta: The β that was used.
    """

    risk: float
    complexity: float
    concentration: float
    confidence: float
    beta: float

    @property
    def total(self) -> float:
        """The bound itself."""
        return self.risk + self.complexity + self.concentration + self.confidence


def catoni_bound(
    risk: float,
    *,
    kl: float,
    examples: int,
    beta: float | None = None,
    alpha: float = 0.05,
    max_loss: float = MAX_LOSS,
) -> CatoniBound:
    """Bound the expected risk of a loss in [0, L], with probability 1 − α.

    Args:
        risk: The posterior's expected training risk.
        kl: KL(posterior‖prior). The prior must not depend on the examples.
        examples: n, the size of the training set.
        beta: β, chosen before seeing the examples. The default is √n.
        alpha: α, the chance that the bound fails.
        max_loss: L. The default is ln 10⁴.
    """
    examples = arguments.count("examples", examples, low=1)
    beta = inverse_temperature(beta, examples)
    return CatoniBound(
        risk=arguments.number("risk", risk),
        complexity=arguments.number("kl", kl) / beta,
        concentration=beta * arguments.positive("max_loss", max_loss) ** 2 / (8 * examples),
        confidence=-math.log(arguments.probability("alpha", alpha)) / beta,
        beta=beta,
    )


def gaussian_kl(mean: ArrayLike, covariance: ArrayLike, *, prior_std: float = PRIOR_STD) -> float:
    """Return KL(N(w̄, Σ) ‖ N(0, s²I)) = ½[(Tr Σ + ‖w̄‖²)/s² − m + m ln s² − ln det Σ].

    Args:
        mean: w̄, with m values.
        covariance: Σ as an m×m matrix, or its m eigenvalues.
        prior_std: s.
    """
    centre = arguments.per_mode("mean", mean)
    prior_variance = arguments.positive("prior_std", prior_std) ** 2
    variances = arguments.real("covariance", covariance)
    if variances.ndim == 2:
        variances = np.linalg.eigvalsh(arguments.symmetric("covariance", variances)).astype(float)
    if np.atleast_1d(variances).shape != centre.shape:
        raise InputError(
            f"mean has {len(centre)} values, so covariance must be a {len(centre)}×{len(centre)} "
            f"matrix or {len(centre)} variances, but has shape {np.shape(covariance)}."
        )
    if (variances <= 0).any():
        raise InputError(
            f"covariance has a zero or negative variance, {variances.min():g}, so the KL is not "
            "finite. Every direction needs a positive variance."
        )
    return spread_kl(variances / prior_variance) + float(centre @ centre) / (2 * prior_variance)


def quadratic_risk(
    hessian: ArrayLike, covariance: ArrayLike, *, minimum: float, offset: ArrayLike | None = None
) -> float:
    """Return R(w*) + ½(w̄ − w*)ᵀH(w̄ − w*) + ½Tr(HΣ), the mean of a quadratic loss under N(w̄, Σ).

    Args:
        hessian: H, an m×m matrix.
        covariance: Σ, an m×m matrix.
        minimum: R(w*).
        offset: w̄ − w*. The default is 0.
    """
    matrix = arguments.symmetric("hessian", hessian)
    spread = arguments.semidefinite("covariance", covariance, size=len(matrix))
    shift = np.zeros(len(matrix)) if offset is None else arguments.per_mode("offset", offset)
    if len(shift) != len(matrix):
        raise InputError(f"offset needs {len(matrix)} values, as hessian has, not {len(shift)}.")
    excess = float(shift @ matrix @ shift + np.sum(matrix * spread)) / 2
    return arguments.number("minimum", minimum) + excess


def spread_kl(ratios: Floats) -> float:
    """Return the KL between centred Gaussians whose variances, axis by axis, have these ratios."""
    return max(0.0, float(np.sum(ratios - 1 - np.log(ratios))) / 2)


def inverse_temperature(beta: float | None, examples: int) -> float:
    """Return β, which is √n unless it is given."""
    return math.sqrt(examples) if beta is None else arguments.positive("beta", beta)
