"""Each covariance formula against simulated SGD, with tolerances set by the ensemble's size."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtri

from pacrobust import theory
from tests.theory.simulation import (
    FALSE_ALARM,
    HIGH,
    LOW,
    REGIMES,
    SIZE,
    agrees,
    burn_in,
    log_floats,
    modes,
    simulate,
    simulate_matrix,
)

STANDARD_ERRORS = -ndtri(FALSE_ALARM / 2)


def test_the_tolerance_is_a_few_percent():
    assert 0.95 < LOW < 1 < HIGH < 1.05


@pytest.mark.parametrize("regime", REGIMES)
@settings(max_examples=6)
@given(data=st.data())
def test_stationary_moments(regime, data):
    curvature, noise, lr, momentum = data.draw(modes(regime))
    weight, buffer = simulate(curvature, noise, burn_in(curvature, lr, momentum), momentum)
    moments = theory.stationary_moments(curvature, noise, lr=lr, momentum=momentum)
    assert agrees(weight, theory.stationary_variance(curvature, noise, lr=lr, momentum=momentum))
    assert agrees(buffer, moments.buffer)
    # The sum of the two, each scaled to variance 1, shows an error in their covariance.
    scales = math.sqrt(moments.weight), math.sqrt(moments.buffer)
    correlation = moments.cross / math.prod(scales)
    assert agrees(weight / scales[0] + buffer / scales[1], 2 + 2 * correlation)


@pytest.mark.parametrize("regime", REGIMES)
@settings(max_examples=6)
@given(data=st.data(), factor=st.floats(1.5, 20), steps=st.integers(0, 60))
def test_a_drop_out_of_each_regime(regime, data, factor, steps):
    curvature, noise, lr, momentum = data.draw(modes(regime))
    check_change(curvature, noise, lr, lr / factor, momentum, steps)


@pytest.mark.parametrize("regime", REGIMES)
@settings(max_examples=6)
@given(data=st.data(), share=st.floats(0.2, 0.9), steps=st.integers(1, 60))
def test_a_change_into_each_regime(regime, data, share, steps):
    curvature, noise, lr, momentum = data.draw(modes(regime))
    check_change(curvature, noise, share * 2 * (1 + momentum) / curvature, lr, momentum, steps)


def check_change(curvature, noise, before, after, momentum, steps):
    rates = burn_in(curvature, before, momentum) + [after] * steps
    weight, _ = simulate(curvature, noise, rates, momentum)
    predicted = theory.transient_variance(
        curvature, noise, lr_before=before, lr_after=after, momentum=momentum, steps=steps
    )
    assert agrees(weight, predicted)


@pytest.mark.parametrize("steps", [1, 5, 10, 20, 50, 391])
def test_the_published_approximation_fails_the_check_that_the_exact_formula_passes(steps):
    weight, _ = simulate(10, 0.05, burn_in(10, 0.1, 0.9) + [0.01] * steps, 0.9)
    drop = {"lr_before": 0.1, "lr_after": 0.01, "momentum": 0.9, "steps": steps}
    assert agrees(weight, theory.transient_variance(10, 0.05, **drop))
    assert not agrees(weight, theory.published_transient_approximation(10, 0.05, **drop))


@pytest.mark.parametrize("momentum", [0.0, 0.9])
def test_just_past_the_limit_of_stability_sgd_blows_up(momentum):
    limit = 2 * (1 + momentum) / 0.1
    for curvature, stable in [(0.97 * limit, True), (1.03 * limit, False)]:
        weight, _ = simulate(curvature, 0.05, [0.1] * 150, momentum)
        assert theory.is_stable(curvature, lr=0.1, momentum=momentum) == stable
        assert (weight.var() < 1) == stable


@settings(max_examples=8)
@given(mode=modes("underdamped") | modes("no momentum"), length=st.integers(10, 150))
def test_a_cosine_schedule_down_to_zero(mode, length):
    curvature, noise, lr, momentum = mode
    rates = list(lr * (1 + np.cos(np.linspace(0, np.pi, length))) / 2)
    weight, _ = simulate(curvature, noise, burn_in(curvature, lr, momentum) + rates, momentum)
    assert rates[-1] == 0
    assert agrees(
        weight, theory.scheduled_variance(curvature, noise, rates=rates, momentum=momentum)
    )


def test_two_drops_in_quick_succession():
    rates = burn_in(2, 0.1, 0.9) + [0.01] * 12 + [0.001] * 30
    weight, _ = simulate(2, 0.05, rates, 0.9)
    assert agrees(weight, theory.scheduled_variance(2, 0.05, rates=rates, momentum=0.9))
    assert not agrees(weight, theory.stationary_variance(2, 0.05, lr=0.001, momentum=0.9))


def simulate_epochs(curvature, offsets, lr, momentum, batch_size, drop_last):
    """Return each trajectory's mean w² over an epoch. Example i's gradient is λw + offsets[i]."""
    generator = np.random.default_rng(0)
    count = len(offsets)
    firsts = range(0, count - batch_size + 1 if drop_last else count, batch_size)
    weight, buffer = np.zeros((2, SIZE // 3))
    for _ in range(len(burn_in(curvature, lr, momentum)) // len(firsts) + 2):
        order = generator.permuted(np.tile(offsets, (len(weight), 1)), axis=1)
        squares = []
        for first in firsts:
            gradient = curvature * weight + order[:, first : first + batch_size].mean(axis=1)
            buffer = momentum * buffer + gradient
            weight = weight - lr * buffer
            squares.append(weight**2)
    return np.mean(squares, axis=0)


def within_error(samples, expected):
    return abs(samples.mean() - expected) < STANDARD_ERRORS * samples.std() / len(samples) ** 0.5


@pytest.mark.parametrize(("rest", "drop_last"), [(0, False), (1, False), (2, True)])
@settings(max_examples=4)
@given(
    mode=modes("underdamped") | modes("no momentum"),
    batches=st.integers(1, 5),
    batch_size=st.integers(3, 4),
)
def test_reshuffled_epochs(rest, drop_last, mode, batches, batch_size):
    curvature, _, lr, momentum = mode
    batches += rest == 0
    offsets = np.random.default_rng(1).standard_normal(batches * batch_size + rest)
    offsets -= offsets.mean()
    squares = simulate_epochs(curvature, offsets, lr, momentum, batch_size, drop_last)
    predicted = theory.reshuffled_variance(
        curvature,
        offsets.var() / batch_size,
        lr=lr,
        momentum=momentum,
        examples=len(offsets),
        batch_size=batch_size,
        drop_last=drop_last,
    )
    assert within_error(squares, predicted)


def test_independent_noise_does_not_describe_reshuffled_epochs_of_a_small_dataset():
    offsets = np.linspace(-1, 1, 16)
    squares = simulate_epochs(1, offsets, 0.1, 0.5, 4, drop_last=False)
    sgd = {"lr": 0.1, "momentum": 0.5}
    noise = offsets.var() / 4
    assert within_error(
        squares, theory.reshuffled_variance(1, noise, examples=16, batch_size=4, **sgd)
    )
    assert not within_error(squares, theory.stationary_variance(1, noise, **sgd))


def non_commuting_pair(seed, spectrum):
    generator = np.random.default_rng(seed)
    first, second = (np.linalg.qr(generator.standard_normal((3, 3)))[0] for _ in range(2))
    hessian = first @ np.diag(spectrum) @ first.T
    noise = second @ np.diag([1.0, 0.2, 0.01]) @ second.T
    assert np.abs(hessian @ noise - noise @ hessian).max() > 0.01 * max(spectrum)
    return hessian, noise


def covariance_agrees(samples, covariance):
    """Compare after whitening, so that the narrowest direction counts as much as the widest."""
    white = np.linalg.solve(np.linalg.cholesky(covariance), samples.T)
    error = white @ white.T / SIZE - np.eye(len(covariance))
    return np.abs(error).max() < STANDARD_ERRORS * math.sqrt(2 / SIZE)


@settings(max_examples=5)
@given(seed=st.integers(0, 20), lr=log_floats(1e-3, 1), momentum=st.floats(0, 0.85))
def test_a_hessian_and_a_noise_that_do_not_commute(seed, lr, momentum):
    hessian, noise = non_commuting_pair(seed, np.array([0.9, 0.3, 0.1]) * 2 * (1 + momentum) / lr)
    states = simulate_matrix(hessian, noise, [lr] * 70, momentum)
    sgd = {"lr": lr, "momentum": momentum}
    assert covariance_agrees(states, theory.stationary_state(hessian, noise, **sgd).covariance)
    assert covariance_agrees(states[:, :3], theory.stationary_covariance(hessian, noise, **sgd))


def test_assuming_that_they_commute_keeps_each_variance_but_fails_on_the_covariance():
    hessian, noise = non_commuting_pair(0, [8, 6, 4])
    values, vectors = np.linalg.eigh(hessian)
    along_modes = simulate_matrix(hessian, noise, [0.1] * 40, 0.5)[:, :3] @ vectors
    variances = theory.stationary_variance(
        values, np.diag(vectors.T @ noise @ vectors), lr=0.1, momentum=0.5
    )
    assert all(map(agrees, along_modes.T, variances))
    assert not covariance_agrees(along_modes, np.diag(variances))


@settings(max_examples=5)
@given(rates=st.lists(st.floats(0.01, 0.2), min_size=2, max_size=25), momentum=st.floats(0.1, 0.9))
def test_the_matrix_recursion_from_a_displaced_start(rates, momentum):
    hessian, noise = non_commuting_pair(1, [8, 2, -0.3])
    start = np.array([1.0, -2.0, 0.5])
    states = simulate_matrix(hessian, noise, rates, momentum, start=start)
    first = theory.State(np.r_[start, np.zeros(3)], np.zeros((6, 6)))
    state = theory.propagate_state(hessian, noise, rates=rates, momentum=momentum, start=first)
    assert covariance_agrees(states - state.mean, state.covariance)


def test_the_real_torch_optimiser_with_weight_decay_and_a_drop():
    import torch

    curvature, decay, noise = np.array([30.0, 8.0, 0.5]), 0.5, 0.05
    generator = torch.Generator().manual_seed(0)
    weights = torch.zeros(3, SIZE, requires_grad=True)
    optimiser = torch.optim.SGD([weights], lr=0.1, momentum=0.9, weight_decay=decay)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimiser, [100], gamma=0.1)
    half_hessian = torch.tensor(curvature / 2, dtype=torch.float32)[:, None]
    rates = []
    for step in range(1, 131):
        push = math.sqrt(noise) * torch.randn(3, SIZE, generator=generator)
        optimiser.zero_grad()
        (half_hessian * weights**2 + push * weights).sum().backward()
        rates.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        scheduler.step()
        if step in (100, 101, 105, 130):
            samples = weights.detach().double().numpy()
            right = theory.scheduled_variance(curvature + decay, noise, rates=rates, momentum=0.9)
            wrong = theory.scheduled_variance(curvature, noise, rates=rates, momentum=0.9)
            assert all(map(agrees, samples, right))
            assert not agrees(samples[2], wrong[2])
