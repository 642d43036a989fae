"""Maurer's PAC-Bayes-kl bound, which assumes only that the loss lies in [0, 1]."""

import math

import attrs

from pacrobust.errors import InputError
from pacrobust.theory import arguments


@attrs.frozen(kw_only=True)
class MaurerBound:
    """A bound on the risk, and the two figures that it follows from.

    Attributes:
        risk: The bound: kl⁻¹(training_risk, complexity).
        training_risk: The training risk, raised to allow for its sampling if it was sampled.
        complexity: (KL + ln(2J√n/δ))/n.
        confidence: The probability with which it holds.
    """

    risk: float
    training_risk: float
    complexity: float
    confidence: float


def kl_inverse(rate: float, budget: float) -> float:
    """Return the largest p with kl(rate‖p) ≤ budget, for the binary KL divergence."""
    rate, budget = arguments.number("rate", rate, high=1), arguments.number("budget", budget)
    low, high = rate, (1.0 if budget else rate)
    # Bisection, since it can end on the side of the root that keeps a bound true.
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _binary_kl(rate, middle) <= budget else (low, middle)
    return high


def maurer_bound(
    training_risk: float,
    kl: float,
    *,
    examples: int,
    draws: int | None,
    delta: float = 0.04,
    sampling_delta: float = 0.01,
    priors: int = 1,
) -> MaurerBound:
    """Return risk ≤ kl⁻¹(training risk, (KL + ln(2J√n/δ))/n), from Maurer (2004).

    Args:
        training_risk: The posterior's mean loss on the n examples.
        kl: KL(Q‖P), for a prior P that saw none of them.
        examples: n.
        draws: The number N of weight draws behind `training_risk`, each scored on a batch of its
            own; the risk is then raised to kl⁻¹(training risk, ln(J/δ′)/N). `None` if it is exact.
        delta: δ, the failure probability over the sample of examples.
        sampling_delta: δ′, the failure probability of the Monte Carlo estimate.
        priors: J, the number of priors that this one was chosen from. The best of J bounds is also
            the best of J sampled risks, so the union bound covers both.
    """
    risk = arguments.number("training_risk", training_risk, high=1)
    size, tried = arguments.count("examples", examples, low=1), _log_priors(priors)
    failure = arguments.probability("delta", delta)
    penalty = math.log(2 * math.sqrt(size)) - math.log(failure) + tried
    complexity = (arguments.number("kl", kl) + penalty) / size
    if draws is not None:
        unlucky = arguments.probability("sampling_delta", sampling_delta)
        risk = kl_inverse(
            risk, (tried - math.log(unlucky)) / arguments.count("draws", draws, low=1)
        )
        failure += unlucky
    if failure >= 1:
        raise InputError(f"delta and sampling_delta add up to {failure:g}. Keep the sum below 1.")
    return MaurerBound(
        risk=kl_inverse(risk, complexity),
        training_risk=risk,
        complexity=complexity,
        confidence=1 - failure,
    )


def _log_priors(priors: int) -> float:
    return math.log(arguments.count("priors", priors, low=1))


def _binary_kl(q: float, p: float) -> float:
    """Return kl(q‖p) for q < p < 1, without losing the digits of a small p − q."""
    heads = q * (math.log1p((p - q) / q) if p < 2 * q else math.log(p) - math.log(q)) if q else 0
    return (1 - q) * math.log1p((p - q) / (1 - p)) - heads
