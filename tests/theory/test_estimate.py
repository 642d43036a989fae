import math

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from pacrobust import theory
from pacrobust.errors import InputError

DECAY = 0.25
SPECTRUM = np.r_[30, 10, 4, np.linspace(3, -1, 37)]  # of the loss without weight decay
VARIANCES = np.array([1e-3, 2e-3, 5e-3])
WEIGHTS = np.linspace(-0.1, 0.1, 40)


def estimate(curvature=SPECTRUM[:3] + DECAY, variance=VARIANCES, **changes):
    arguments = {
        "hessian_trace": (SPECTRUM + DECAY).sum(),
        "weight_decay": DECAY,
        "training_risk": 0.5,
        "weight_norm": np.linalg.norm(WEIGHTS),
        "parameters": 40,
        "examples": 40_000,
        "classes": 10,
    }
    return theory.estimate_bound(curvature, variance, **arguments | changes)


def dense(bulk_variance):
    """Return the risk, the KL and the bound from all 40 directions, written out."""
    variances = np.r_[VARIANCES, np.full(37, bulk_variance)]
    risk = 0.5 + SPECTRUM @ variances / 2
    squares = (variances.sum() + WEIGHTS @ WEIGHTS) / 0.05**2
    kl = (squares - 40 + 40 * math.log(0.05**2) - np.log(variances).sum()) / 2
    return risk, kl, risk + (kl + math.log(20)) / 200 + 200 * math.log(1e4) ** 2 / 320_000


def test_the_estimate_is_the_bound_of_the_whole_gaussian_without_weight_decay():
    result = estimate()
    assert (result.bound.risk, result.kl, result.total) == pytest.approx(
        dense(result.bulk_variance)
    )
    assert result.mode_risk == pytest.approx(0.035)
    assert result.bulk_trace == pytest.approx(37)
    assert result.bulk_risk == pytest.approx(37 / 600 / 2)
    assert result.mean_kl == pytest.approx(WEIGHTS @ WEIGHTS / 0.005)
    assert result.mode_kl == pytest.approx(theory.gaussian_kl(np.zeros(3), VARIANCES))


def test_the_bulk_variance_minimises_the_bound():
    best = minimize_scalar(lambda log: dense(math.exp(log))[2], bracket=(-12, -3), tol=1e-10)
    assert estimate().bulk_variance == pytest.approx(math.exp(best.x), rel=1e-5)
    assert estimate().total == pytest.approx(best.fun, rel=1e-12)


@pytest.mark.parametrize("variance", [np.inf, 0])
def test_a_mode_that_is_left_out_joins_the_bulk(variance):
    result = estimate(variance=[variance, 2e-3, 5e-3])
    assert (result.modes, result.left_out) == (2, 1)
    assert result.bulk_trace == pytest.approx(37 + 30)
    assert result.total == pytest.approx(estimate(SPECTRUM[1:3] + DECAY, VARIANCES[1:]).total)


def test_a_flat_or_concave_bulk_keeps_the_priors_variance_at_no_cost():
    result = estimate(hessian_trace=-5)
    assert result.bulk_variance == pytest.approx(0.05**2)
    assert (result.bulk_trace, result.bulk_risk, result.bulk_kl) == pytest.approx((0, 0, 0))


def test_when_every_direction_is_a_mode_there_is_no_bulk():
    result = estimate(parameters=3, trace_error=1)
    assert result.bulk_variance is None
    assert (result.bulk_risk, result.bulk_kl, result.standard_error) == (0, 0, 0)


def test_the_traces_error_is_carried_to_the_total():
    trace = (SPECTRUM + DECAY).sum()
    slope = estimate(hessian_trace=trace + 0.5).total - estimate(hessian_trace=trace - 0.5).total
    assert estimate(trace_error=3).standard_error == pytest.approx(3 * slope, rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "better than guessing"),
        ({"classes": 2}, "no better than guessing"),
        ({"training_risk": 2.3}, "no better than guessing"),
        ({"weight_norm": 4}, "vacuous"),
        ({"max_loss": 0.6}, "vacuous"),
    ],
)
def test_the_verdict(changes, verdict):
    assert estimate(**changes).verdict == verdict


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variance": [1e-3, np.nan, 1e-3]}, "variance holds NaN"),
        ({"variance": [1e-3, -1e-3, 1e-3]}, "variance cannot be negative"),
        ({"hessian_trace": np.nan}, "hessian_trace holds NaN"),
        ({"training_risk": np.nan}, "training_risk holds NaN"),
        ({"training_risk": 12}, "training_risk must be at most 9.21"),
        ({"parameters": 2}, "parameters must be at least 3"),
        ({"classes": 1}, "classes must be at least 2"),
        ({"weight_decay": 1000}, "predicts a negative loss"),
    ],
)
def test_bad_input_gives_its_cause_and_no_estimate(changes, message):
    with pytest.raises(InputError, match=message):
        estimate(**changes)
