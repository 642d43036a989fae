import subprocess
import sys

import attrs
import numpy as np
import pytest

from pacrobust import theory

SGD = {"lr": 0.1, "momentum": 0.9}


def test_known_moments():
    moments = theory.stationary_moments(10, 0.05, **SGD)
    assert attrs.astuple(moments) == pytest.approx((3.392857e-3, -1.785714e-2, 0.3571429), rel=1e-6)


@pytest.mark.parametrize("curvature", [47, 38, 0, -3])
def test_an_unstable_mode_is_marked_and_infinite_and_spoils_no_other(curvature):
    values = [curvature, curvature, 10]
    assert theory.is_stable(values, **SGD).tolist() == [False, False, True]
    for moment in attrs.astuple(theory.stationary_moments(values, [0.05, 0, 0.05], **SGD)):
        assert moment[:2].tolist() == [np.inf, np.inf]
        assert np.isfinite(moment[2])


def test_a_rate_of_zero_is_not_instability():
    assert theory.is_stable([1e9, 1], lr=0, momentum=0.9).all()
    assert theory.stationary_variance([1e9, 1], 0.05, lr=0, momentum=0.9).tolist() == [0, 0]


def test_float32_inputs_are_computed_in_float64():
    narrow = np.float32([37.999]), np.float32([0.05])
    result = theory.stationary_variance(*narrow, lr=np.float32(0.1), momentum=np.float32(0.9))
    value, noise, lr, mu = (float(np.float32(x)) for x in (37.999, 0.05, 0.1, 0.9))
    exact = lr * noise * (1 + mu) / (value * (1 - mu) * (2 + 2 * mu - lr * value))
    assert result.dtype == np.float64
    assert result[0] == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("momentum", [0, 0.5, 0.9])
def test_the_decay_rate_is_that_of_the_step_matrix(momentum):
    values = np.array([-2, 0.001, 0.3, 7, 19, 29.9, 37.99, 47])
    steps = [[[1 - 0.1 * value, -0.1 * momentum], [value, momentum]] for value in values]
    expected = -np.log(np.abs(np.linalg.eigvals(steps)).max(axis=1))
    rates = theory.decay_rate(values, lr=0.1, momentum=momentum)
    np.testing.assert_allclose(rates, expected, rtol=1e-8)
    assert ((rates > 0) == theory.is_stable(values, lr=0.1, momentum=momentum)).all()


def test_a_mode_that_is_solved_in_one_step_decays_infinitely_fast():
    assert theory.decay_rate(10, lr=0.1, momentum=0) == np.inf


def test_importing_the_theory_loads_neither_torch_nor_scipy():
    code = "import sys, pacrobust.theory; print({'torch', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
