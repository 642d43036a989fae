"""An ensemble of real heavy-ball trajectories, written without any of the formulas under test."""

import math

import numpy as np
from hypothesis import strategies as st
from scipy.special import chdtri

SIZE = 30_000
FALSE_ALARM = 1e-7

# The mean square of SIZE centred Gaussians, over their variance, is χ²/SIZE: about 1 ± 0.04.
LOW = chdtri(SIZE, 1 - FALSE_ALARM / 2) / SIZE
HIGH = chdtri(SIZE, FALSE_ALARM / 2) / SIZE

REGIMES = ["underdamped", "overdamped", "critical", "no momentum", "edge of stability"]


def agrees(samples, variance):
    return bool(LOW * variance <= np.mean(samples**2) <= HIGH * variance)


def simulate(curvature, noise, rates, momentum, seed=0):
    """Return w and h of SIZE trajectories along one mode, each started at rest at the minimum."""
    generator = np.random.default_rng(seed)
    weight, buffer = np.zeros(SIZE), np.zeros(SIZE)
    for lr in rates:
        gradient = curvature * weight + math.sqrt(noise) * generator.standard_normal(SIZE)
        buffer = momentum * buffer + gradient
        weight = weight - lr * buffer
    return weight, buffer


def simulate_matrix(hessian, noise, rates, momentum, start=0.0, seed=0):
    """Return SIZE rows of (w, h)."""
    generator = np.random.default_rng(seed)
    root = np.linalg.cholesky(noise)
    buffer = np.zeros((SIZE, len(hessian)))
    weight = buffer + start
    for lr in rates:
        gradient = weight @ hessian + generator.standard_normal(weight.shape) @ root.T
        buffer = momentum * buffer + gradient
        weight = weight - lr * buffer
    return np.hstack([weight, buffer])


def burn_in(curvature, lr, momentum):
    """Return enough steps at `lr` to forget the start, to well within the tolerance."""
    radius = np.abs(np.roots([1, lr * curvature - 1 - momentum, momentum])).max()
    return [lr] * (10 + math.ceil(-4 / math.log(max(radius, 0.01))))


def log_floats(low, high):
    return st.floats(math.log(low), math.log(high)).map(math.exp)


@st.composite
def modes(draw, regime):
    """Draw λ, γ, η and μ such that the mode is in the given regime."""
    momentum = 0.0 if regime == "no momentum" else draw(st.floats(0.05, 0.9))
    root = math.sqrt(momentum)
    if regime == "underdamped":
        step = 1 + momentum - 2 * root * draw(st.floats(-0.99, 0.99))
    elif regime == "critical":
        step = (1 - root) ** 2
    elif regime == "no momentum":
        step = draw(st.floats(0.05, 1.95))
    else:
        span = (root + 0.005, 0.97) if regime == "overdamped" else (-0.985, -0.97)
        real_root = draw(st.floats(*span))
        step = 1 + momentum - real_root - momentum / real_root
    lr = draw(log_floats(1e-3, 1))
    return step / lr, draw(log_floats(1e-6, 10)), lr, momentum
