"""The estimated bound at one probe, with all that went into it."""

import math

import attrs

from pacrobust import theory

TERMS = {
    "training_risk": "training loss",
    "mode_risk": "rise along the modes",
    "bulk_risk": "rise in the bulk",
    "weight_kl": "KL of the weights",
    "mode_kl": "KL of the modes",
    "bulk_kl": "KL of the bulk",
    "concentration": "concentration",
    "confidence": "confidence",
}
"""The terms whose sum is the estimated bound, each with its name in words."""


@attrs.frozen(kw_only=True, eq=False, repr=False)
class EstimatedBound:
    """Catoni's bound for the posterior at a probe, if the loss were quadratic. It is no guarantee.

    Attributes:
        estimate: Its parts, as `theory.estimate_bound` gives them.
        hessian_trace: Tr H, weight decay included.
        trace_error: Its standard error on the Hessian's sample. Another sample may differ by more.
        transient: Whether the modes have their transient σ², since the learning rate changed
            within the last epoch's worth of steps, or twice within three.
        weight_length: ‖w‖.
        parameters: m.
        examples: n.
        classes: The number of classes.
        drawn_risk: The clipped loss of weights drawn from the posterior and attacked anew, which
            `predicted_risk` estimates. NaN if none were drawn.
        drawn_error: The standard error of that.
    """

    estimate: theory.BoundEstimate
    hessian_trace: float
    trace_error: float
    transient: bool
    weight_length: float
    parameters: int
    examples: int
    classes: int
    drawn_risk: float
    drawn_error: float

    @property
    def total(self) -> float:
        """The estimated bound."""
        return self.estimate.total

    @property
    def verdict(self) -> str:
        """One of "vacuous", "no better than guessing" and "better than guessing"."""
        return self.estimate.verdict

    @property
    def predicted_risk(self) -> float:
        """The posterior's training loss under the quadratic model: the first three terms."""
        return self.estimate.bound.risk

    @property
    def terms(self) -> dict[str, float]:
        """The eight terms that sum to `total`. Each KL is divided by β."""
        estimate, bound = self.estimate, self.estimate.bound
        kls = (estimate.mean_kl, estimate.mode_kl, estimate.bulk_kl)
        risks = (estimate.training_risk, estimate.mode_risk, estimate.bulk_risk)
        values = (*risks, *(kl / bound.beta for kl in kls), bound.concentration, bound.confidence)
        return dict(zip(TERMS, values, strict=True))

    def row(self) -> dict[str, float | bool | None]:
        """Return the cells that the store's `/probes` holds for it."""
        estimate = self.estimate
        return {
            "estimated_bound": self.total,
            "estimated_bound_error": estimate.standard_error,
            "vacuous": self.verdict == "vacuous",
            **{f"estimate_{name}": value for name, value in self.terms.items()},
            "estimate_modes": estimate.modes,
            "estimate_transient": self.transient,
            "hessian_trace": self.hessian_trace,
            "hessian_trace_error": self.trace_error,
            "bulk_variance": estimate.bulk_variance,
            "drawn_risk": self.drawn_risk,
            "drawn_risk_error": self.drawn_error,
            "weight_length": self.weight_length,
            "parameters": self.parameters,
            "training_examples": self.examples,
            "classes": self.classes,
        }

    def __repr__(self) -> str:
        lines = [
            f"Estimated bound {self.total:.4g}: {self.verdict}. It is an estimate, not a "
            "certificate.",
            *(f"  {TERMS[name]:<22}{value:>10.3g}" for name, value in self.terms.items()),
            f"On the Hessian's sample, Tr H is {self.hessian_trace:.4g} ± {self.trace_error:.2g}.",
        ]
        if self.estimate.bulk_variance is not None:
            bulk = self.parameters - self.estimate.modes
            lines.append(
                f"The bulk, {bulk:,} directions, has the variance "
                f"{self.estimate.bulk_variance:.3g}."
            )
        if not math.isnan(self.drawn_risk):
            error = "" if math.isnan(self.drawn_error) else f" ± {self.drawn_error:.2g}"
            lines.append(
                f"Weights drawn from this posterior and attacked anew have a loss of "
                f"{self.drawn_risk:.3g}{error};\nthe estimate takes it to be "
                f"{self.predicted_risk:.3g}."
            )
        return "\n".join(lines)
