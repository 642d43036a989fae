import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacrobust import theory
from tests.theory.simulation import modes

DROP = {"lr_before": 0.1, "lr_after": 0.01, "momentum": 0.9}


def step_by_step(curvature, noise, peak, rates, mu):
    """The recursion written out, in whatever number type it is given."""
    scale = noise / ((1 - mu) * (2 * (1 + mu) - peak * curvature))
    ww, wh, hh = peak * (1 + mu) * scale / curvature, -peak * scale, 2 * scale
    for lr in rates:
        hh = curvature**2 * ww + 2 * curvature * mu * wh + mu**2 * hh + noise
        old_weight_new_buffer = curvature * ww + mu * wh
        ww = ww - 2 * lr * old_weight_new_buffer + lr**2 * hh
        wh = old_weight_new_buffer - lr * hh
    return ww


def theorem_b1(curvature, noise, before, after, mu, k):
    plus, minus = np.roots([1, after * curvature - 1 - mu, mu]).astype(complex)
    p = ((plus - mu) * plus**k + (mu - minus) * minus**k) / (plus - minus)
    q = -after * mu * (plus**k - minus**k) / (plus - minus)
    scale = noise / ((1 - mu) * (2 * (1 + mu) - before * curvature))
    inherited = scale * (p**2 * before * (1 + mu) / curvature - 2 * p * q * before + 2 * q**2)
    sums = [a * (1 - a**k) / (1 - a) for a in (plus**2, minus**2, mu)]
    fresh = after**2 * noise / (plus - minus) ** 2 * (sums[0] + sums[1] - 2 * sums[2])
    return (inherited + fresh).real


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (0, 3.392857e-3),
        (1, 3.071429e-3),
        (5, 2.833493e-4),
        (10, 1.370228e-3),
        (20, 6.475299e-4),
        (50, 2.725125e-4),
        (100, 2.568147e-4),
        (391, 2.567568e-4),
        (10**12, 2.567568e-4),
    ],
)
def test_known_values_after_a_drop(steps, expected):
    result = theory.transient_variance(10, 0.05, steps=steps, **DROP)
    assert result == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("nudge", [0, 1e-14, -1e-14, 1e-9, -1e-9])
def test_critical_damping_is_an_ordinary_point(nudge):
    critical = (1 - math.sqrt(0.9)) ** 2 / 0.01
    result = theory.transient_variance(critical + nudge, 0.05, steps=50, **DROP)
    assert result == pytest.approx(1.5351978e-2, rel=1e-7)


@pytest.mark.parametrize("regime", ["underdamped", "overdamped", "no momentum"])
@given(data=st.data(), share=st.floats(0.01, 0.99), steps=st.integers(1, 500))
def test_theorem_b1_agrees_away_from_critical_damping(regime, data, share, steps):
    curvature, noise, after, momentum = data.draw(modes(regime))
    if abs(after * curvature - 1) < 1e-3:  # without momentum, both roots are 0 here
        curvature *= 1.01
    before = share * 2 * (1 + momentum) / curvature
    result = theory.transient_variance(
        curvature, noise, lr_before=before, lr_after=after, momentum=momentum, steps=steps
    )
    expected = theorem_b1(curvature, noise, before, after, momentum, steps)
    np.testing.assert_allclose(result, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("curvature", "before", "after"),
    [(1e-9, 0.1, 0.01), (1e-9, 1e-12, 0.1), (10, 0.01, 0.38 - 1e-13), (10, 0.1, 0), (10, 0, 0.1)],
)
def test_extreme_modes_agree_with_exact_arithmetic(curvature, before, after):
    value, noise, peak, lr, mu = map(Fraction, (curvature, 0.05, before, after, 0.9))
    result = theory.transient_variance(
        curvature, 0.05, lr_before=before, lr_after=after, momentum=0.9, steps=23
    )
    exact = step_by_step(value, noise, peak, [lr] * 23, mu)
    np.testing.assert_allclose(result, float(exact), rtol=1e-10)


@pytest.mark.parametrize(
    "formula", [theory.transient_variance, theory.published_transient_approximation]
)
@pytest.mark.parametrize(("before", "after"), [(0.1, 0.01), (0.01, 0.1)])
@pytest.mark.parametrize("steps", [0, 100_000])
def test_a_mode_must_be_stable_under_both_rates(formula, before, after, steps):
    result = formula(
        [47, 0, -1, 10], 0.05, lr_before=before, lr_after=after, momentum=0.9, steps=steps
    )
    assert result[:3].tolist() == [np.inf] * 3
    assert 0 < result[3] < np.inf


def test_the_published_approximation_starts_and_ends_where_the_paper_says():
    start, limit = (
        theory.published_transient_approximation(10, 0.05, steps=k, **DROP) for k in (0, 10**6)
    )
    assert (start, limit) == pytest.approx((5e-3, 5e-6))
    assert limit / 2.567568e-4 == pytest.approx(0.019, abs=5e-4)
    # The roots are complex here, so e^(−ρk) is μ^(k/2).
    second = theory.published_transient_approximation(10, 0.05, steps=2, **DROP)
    assert second == pytest.approx(0.9 * 5e-3 + 0.1 * 5e-6)


def test_modes_broadcast_and_keep_their_shape():
    result = theory.transient_variance([[10], [47], [10]], [0.05, 0.1, 0], steps=5, **DROP)
    row = [2.833493e-4, 2 * 2.833493e-4, 0]
    np.testing.assert_allclose(result, [row, [np.inf] * 3, row], rtol=1e-6)
    assert theory.transient_variance([], [], steps=5, **DROP).shape == (0,)


@given(runs=st.lists(st.tuples(st.floats(0, 0.1), st.integers(1, 40)), max_size=12))
def test_jumping_over_runs_of_equal_rates_changes_nothing(runs):
    values = np.array([30, 10, 0.26, 0.001])
    rates = [0.1] * 3 + [lr for lr, length in runs for _ in range(length)]
    result = theory.scheduled_variance(values, 0.05, rates=rates, momentum=0.9)
    np.testing.assert_allclose(result, step_by_step(values, 0.05, 0.1, rates, 0.9), rtol=1e-8)


def test_a_full_length_cosine_schedule_ends_far_above_the_stationary_variance():
    values = np.linspace(20, 1, 20)
    rates = 0.05 * (1 + np.cos(np.pi * np.arange(100_000) / 100_000))
    result = theory.scheduled_variance(values, 0.05, rates=rates, momentum=0.9)
    for mode in (0, 19):
        expected = step_by_step(float(values[mode]), 0.05, 0.1, rates.tolist(), 0.9)
        np.testing.assert_allclose(result[mode], expected, rtol=1e-8)
    stationary = theory.stationary_variance(values, 0.05, lr=rates[-1], momentum=0.9)
    assert (result > 1000 * stationary).all()


def test_a_warm_up_before_the_peak_has_no_effect():
    rates = [0, 0.02, 0.05, 0.1] + [0.01] * 5
    for taken, expected in [(4, 3.392857e-3), (9, 2.833493e-4)]:
        result = theory.scheduled_variance(10, 0.05, rates=rates[:taken], momentum=0.9)
        assert result == pytest.approx(expected, rel=1e-6)


def test_steps_at_a_rate_of_zero_leave_the_weights_as_they_are():
    result = theory.scheduled_variance(10, 0.05, rates=[0.1] + [0] * 1000, momentum=0.9)
    assert result == pytest.approx(3.392857e-3, rel=1e-6)


@pytest.mark.parametrize("rates", [[], [0, 0]])
def test_before_any_movement_there_is_no_variance(rates):
    result = theory.scheduled_variance([10, -1], 0.05, rates=rates, momentum=0.9)
    assert result.tolist() == [0, np.inf]


def test_a_mode_that_is_unstable_at_the_peak_stays_infinite():
    rates = [0.1] + [0.001] * 50_000
    assert theory.scheduled_variance(47, 0.05, rates=rates, momentum=0.9) == np.inf


@pytest.mark.filterwarnings("error")
def test_stable_rates_that_resonate_give_infinity_and_not_nan():
    assert step_by_step(10, 0.05, 0.35, [0.35, 0.05] * 20, 0.9) > 1e20
    result = theory.scheduled_variance(10, [0.05, 0], rates=[0.35, 0.05] * 5000, momentum=0.9)
    assert result.tolist() == [np.inf, 0]
