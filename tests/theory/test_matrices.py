import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov

from pacrobust import theory
from pacrobust.errors import DivergedError, InputError

SGD = {"lr": 0.1, "momentum": 0.9}


def random_pair(size):
    first, second = np.random.default_rng(size).standard_normal((2, size, 3 * size))
    return first @ first.T / size, second @ second.T / size


@pytest.mark.parametrize("size", [1, 2, 4, 20])
@pytest.mark.parametrize("momentum", [0, 0.5, 0.99])
def test_the_stationary_state_is_what_a_lyapunov_solver_finds(size, momentum):
    hessian, noise = random_pair(size)
    eye = np.eye(size)
    move = np.block([[eye - 0.1 * hessian, -0.1 * momentum * eye], [hessian, momentum * eye]])
    gain = np.vstack([-0.1 * eye, eye])
    expected = solve_discrete_lyapunov(move, gain @ noise @ gain.T)
    sgd = {"lr": 0.1, "momentum": momentum}
    state = theory.stationary_state(hessian, noise, **sgd)
    np.testing.assert_allclose(state.covariance, expected, atol=1e-9 * expected.max())
    covariance = theory.stationary_covariance(hessian, noise, **sgd)
    np.testing.assert_allclose(covariance, expected[:size, :size], atol=1e-9 * expected.max())


def test_the_recursion_settles_at_the_stationary_state_from_anywhere():
    hessian, noise = random_pair(3)
    start = theory.State(np.ones(6), np.eye(6))
    state = theory.propagate_state(hessian, noise, rates=[0.1] * 600, momentum=0.9, start=start)
    stationary = theory.stationary_state(hessian, noise, **SGD)
    np.testing.assert_allclose(state.mean, stationary.mean, atol=1e-10)
    np.testing.assert_allclose(state.covariance, stationary.covariance, atol=1e-10)


def test_one_mode_after_a_drop_has_the_known_variance():
    start = theory.stationary_state(10, 0.05, **SGD)
    state = theory.propagate_state(10, 0.05, rates=[0.01] * 10, momentum=0.9, start=start)
    assert state.weight_covariance.item() == pytest.approx(1.370228e-3, rel=1e-6)


def test_the_noise_may_change_between_calls():
    first = theory.propagate_state(2, 1.0, rates=[0.1], momentum=0)
    second = theory.propagate_state(2, 5.0, rates=[0.2], momentum=0, start=first)
    assert second.weight_covariance.item() == pytest.approx(0.6**2 * 0.1**2 + 0.2**2 * 5)


def test_a_rate_of_zero_has_no_spread():
    assert not theory.stationary_covariance(*random_pair(3), lr=0, momentum=0.9).any()


@pytest.mark.parametrize("value", [47, -1])
def test_an_unstable_hessian_has_no_stationary_state(value):
    with pytest.raises(InputError, match=f"eigenvalue {value} is unstable"):
        theory.stationary_covariance(np.diag([value, 10]), np.eye(2), **SGD)


def test_an_overflow_is_an_error_and_not_nan():
    with pytest.raises(DivergedError, match="unstable"):
        theory.propagate_state(np.diag([470, 10]), np.eye(2), rates=[0.1] * 200, momentum=0.9)
