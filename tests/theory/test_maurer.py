import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import rel_entr
from scipy.stats import binom

from pacrobust import InputError, theory


def coin_kl(q, p):
    return rel_entr(q, p) + rel_entr(1 - q, 1 - p)


def test_a_known_bound():
    budget = (100 + math.log(2 * math.sqrt(50_000) / 0.05)) / 50_000
    assert theory.kl_inverse(0.2, budget) == pytest.approx(0.227274, abs=5e-7)
    bound = theory.maurer_bound(0.2, 100, examples=50_000, draws=None, delta=0.05)
    assert (bound.risk, bound.confidence) == pytest.approx((0.227274, 0.95), abs=5e-7)


@given(st.floats(0, 0.99), st.floats(1e-6, 0.1))
def test_the_inverse_spends_the_whole_budget(rate, budget):
    limit = theory.kl_inverse(rate, budget)
    assert rate < limit <= 1
    assert coin_kl(rate, limit) == pytest.approx(budget, rel=1e-6)


def test_the_ends_have_their_closed_forms():
    assert theory.kl_inverse(0, 0.3) == pytest.approx(1 - math.exp(-0.3), rel=1e-14)
    assert theory.kl_inverse(0, 1e-18) == pytest.approx(1e-18, rel=1e-12, abs=0)
    assert theory.kl_inverse(0.5, 1e-18) == pytest.approx(0.5 + math.sqrt(0.5e-18), abs=1e-15)
    assert theory.kl_inverse(0.3, 0) == 0.3
    assert theory.kl_inverse(1, 0.1) == theory.kl_inverse(0.3, 1e6) == 1


@pytest.mark.parametrize("size", [*range(1, 10), 200])
def test_maurers_constant_holds_even_for_the_smallest_samples(size):
    rates = np.arange(size + 1) / size
    moment = np.sum(binom.pmf(np.arange(size + 1), size, 0.3) * np.exp(size * coin_kl(rates, 0.3)))
    complexity = theory.maurer_bound(0, 0, examples=size, draws=None, delta=0.5).complexity
    assert moment <= 0.5 * math.exp(size * complexity) * (1 + 1e-12)


def test_a_sampled_risk_covers_every_true_one_as_often_as_stated():
    errors, risks = np.arange(41), np.linspace(0, 1, 401)[:, None]
    limits = [theory.maurer_bound(k / 40, 0, examples=9, draws=40).training_risk for k in errors]
    misses = (binom.pmf(errors, 40, risks) * (risks > limits)).sum(1)
    assert 0.005 < misses.max() <= 0.01


def test_both_chances_of_failure_add_up_and_are_shared_among_the_priors():
    bound = theory.maurer_bound(0.1, 50, examples=1000, draws=500, priors=7)
    assert bound.confidence == pytest.approx(0.95)
    assert coin_kl(0.1, bound.training_risk) == pytest.approx(math.log(7 / 0.01) / 500)
    expected = (50 + math.log(2 * 7 * math.sqrt(1000) / 0.04)) / 1000
    assert coin_kl(bound.training_risk, bound.risk) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"training_risk": math.nan}, "training_risk holds NaN"),
        ({"training_risk": 1.2}, "at most 1"),
        ({"kl": math.nan}, "kl holds NaN"),
        ({"kl": math.inf}, "kl is infinite"),
        ({"kl": -1}, "cannot be negative"),
        ({"examples": 0}, "examples"),
        ({"draws": 0}, "draws"),
        ({"priors": 0}, "priors"),
        ({"delta": 5}, "between 0 and 1"),
        ({"delta": 0.6, "sampling_delta": 0.5}, "add up"),
    ],
)
def test_no_bound_comes_from_a_bad_argument(change, message):
    with pytest.raises(InputError, match=message):
        theory.maurer_bound(**{"training_risk": 0.1, "kl": 1, "examples": 9, "draws": 9} | change)
