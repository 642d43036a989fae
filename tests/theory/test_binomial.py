import numpy as np
import pytest
from scipy.stats import binom, binomtest

from pacrobust import theory


def test_a_known_one_sided_limit():
    assert theory.clopper_pearson_upper(200, 1000) == pytest.approx(0.221951, abs=5e-7)
    assert theory.clopper_pearson_lower(800, 1000) == pytest.approx(1 - 0.221951, abs=5e-7)


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.999])
def test_the_interval_is_scipys_exact_one(confidence):
    cases = [(0, 1), (1, 1), (0, 10), (3, 10), (10, 10), (4559, 10_000)]
    expected = [binomtest(*case).proportion_ci(confidence, method="exact") for case in cases]
    result = theory.clopper_pearson(*np.transpose(cases), confidence=confidence)
    np.testing.assert_allclose(np.transpose(result), expected, atol=1e-10)


def test_the_limits_cover_every_rate_at_least_as_often_as_stated():
    outcomes, rates = np.arange(31), np.linspace(0, 1, 501)[:, None]
    chance = binom.pmf(outcomes, 30, rates)
    lower, upper = theory.clopper_pearson(outcomes, 30)
    for covered in (
        (lower <= rates) & (rates <= upper),
        theory.clopper_pearson_lower(outcomes, 30) <= rates,
        rates <= theory.clopper_pearson_upper(outcomes, 30),
    ):
        assert 0.95 <= (chance * covered).sum(axis=1).min() < 0.96


def test_no_failure_in_very_many_trials_gives_the_rule_of_three():
    assert theory.clopper_pearson_upper(0, 10**9) * 10**9 == pytest.approx(np.log(20))


def test_no_trials_say_nothing():
    assert theory.clopper_pearson(0, 0) == (0, 1)


def test_one_count_gives_plain_floats():
    assert all(isinstance(limit, float) for limit in theory.clopper_pearson(3, 10))
