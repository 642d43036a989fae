"""A network's PAC-Bayes bound, estimated from its top modes and its Hessian's trace."""

import math
from typing import Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from pacrobust.errors import InputError
from pacrobust.theory import arguments
from pacrobust.theory.catoni import (
    MAX_LOSS,
    PRIOR_STD,
    CatoniBound,
    catoni_bound,
    inverse_temperature,
    spread_kl,
)
from pacrobust.theory.terms import usable_modes

Verdict: TypeAlias = Literal["vacuous", "no better than guessing", "better than guessing"]


@attrs.frozen
class BoundEstimate:
    """Catoni's bound under the quadratic model of the loss. It is not a certificate.

    Attributes:
        bound: The four terms. Its `risk` is the sum of the next three fields.
        training_risk: R(w*).
        mode_risk: ½Σ(λ − d)σ² over the modes.
        bulk_risk: ½b²T over all other directions.
        mean_kl: ‖w*‖²/(2s²). With the next two fields it sums to `kl`.
        mode_kl: The KL that the modes' variances cost.
        bulk_kl: The KL that the other directions' variance costs.
        bulk_trace: T, the trace of H − dI outside the modes, or 0 if that is negative.
        bulk_variance: b², the variance of the other directions. None if there are none.
        modes: How many modes keep their own variance.
        left_out: How many joined the bulk, being unstable or without variance.
        standard_error: The error of `total` that the trace's standard error causes.
        verdict: "vacuous" from L up, else "no better than guessing" above ln(classes).
    """

    bound: CatoniBound
    training_risk: float
    mode_risk: float
    bulk_risk: float
    mean_kl: float
    mode_kl: float
    bulk_kl: float
    bulk_trace: float
    bulk_variance: float | None
    modes: int
    left_out: int
    standard_error: float
    verdict: Verdict

    @property
    def total(self) -> float:
        """The estimated bound."""
        return self.bound.total

    @property
    def kl(self) -> float:
        """KL(posterior‖prior)."""
        return self.mean_kl + self.mode_kl + self.bulk_kl


def estimate_bound(
    curvature: ArrayLike,
    variance: ArrayLike,
    *,
    hessian_trace: float,
    weight_decay: float,
    training_risk: float,
    weight_norm: float,
    parameters: int,
    examples: int,
    classes: int,
    trace_error: float = 0.0,
    prior_std: float = PRIOR_STD,
    beta: float | None = None,
    alpha: float = 0.05,
    max_loss: float = MAX_LOSS,
) -> BoundEstimate:
    """Estimate the whole bound, with the posterior centred on the probed weights.

    The k modes keep their variances. The other m − k directions share the one that minimises the
    bound, b² = 1/(βT/(m − k) + 1/s²).

    Args:
        curvature: The top eigenvalues λ of H, the Hessian *with* weight decay.
        variance: Their σ², stationary or transient.
        hessian_trace: The trace of that same H, with weight decay.
        weight_decay: d. It is no part of the risk, so dI is taken off H here.
        training_risk: R(w*), the training loss without weight decay, clipped at `max_loss`.
        weight_norm: ‖w*‖, not squared.
        parameters: m.
        examples: n.
        classes: Guessing among this many has a loss of ln(classes).
        trace_error: The standard error of `hessian_trace`.
        prior_std: s.
        beta: β. The default is √n.
        alpha: α.
        max_loss: L.
    """
    values, variances, left_out = usable_modes(curvature, variance)
    parameters = arguments.count("parameters", parameters, low=max(1, len(values) + left_out))
    decay = arguments.number("weight_decay", weight_decay)
    max_loss = arguments.positive("max_loss", max_loss)
    training_risk = arguments.number("training_risk", training_risk, high=max_loss)
    prior_variance = arguments.positive("prior_std", prior_std) ** 2
    beta = inverse_temperature(beta, arguments.count("examples", examples, low=1))

    bulk = parameters - len(values)
    outside = arguments.number("hessian_trace", hessian_trace, low=-math.inf) - float(values.sum())
    bulk_trace = max(0.0, outside - decay * bulk) if bulk else 0.0
    bulk_variance = 1 / (beta * bulk_trace / bulk + 1 / prior_variance) if bulk else 0.0

    mode_risk = float((values - decay) @ variances) / 2
    bulk_risk = bulk_variance * bulk_trace / 2
    mean_kl = arguments.number("weight_norm", weight_norm) ** 2 / (2 * prior_variance)
    mode_kl = spread_kl(variances / prior_variance)
    bulk_kl = bulk * spread_kl(np.array(bulk_variance / prior_variance)) if bulk else 0.0
    bound = catoni_bound(
        _expected_risk(training_risk, mode_risk + bulk_risk),
        kl=mean_kl + mode_kl + bulk_kl,
        examples=examples,
        beta=beta,
        alpha=alpha,
        max_loss=max_loss,
    )
    return BoundEstimate(
        bound=bound,
        training_risk=training_risk,
        mode_risk=mode_risk,
        bulk_risk=bulk_risk,
        mean_kl=mean_kl,
        mode_kl=mode_kl,
        bulk_kl=bulk_kl,
        bulk_trace=bulk_trace,
        bulk_variance=bulk_variance if bulk else None,
        modes=len(values),
        left_out=left_out,
        # b² is a minimiser, so to first order T acts on the total through ½b²T alone.
        standard_error=bulk_variance * arguments.number("trace_error", trace_error) / 2,
        verdict=_verdict(bound.total, max_loss, arguments.count("classes", classes, low=2)),
    )


def _expected_risk(training_risk: float, excess: float) -> float:
    if training_risk + excess < 0:
        raise InputError(
            "The quadratic model predicts a negative loss, because modes curve less than "
            "weight_decay alone. Check that curvature includes the weight decay."
        )
    return training_risk + excess


def _verdict(total: float, max_loss: float, classes: int) -> Verdict:
    if total >= max_loss:
        return "vacuous"
    return "no better than guessing" if total > math.log(classes) else "better than guessing"
