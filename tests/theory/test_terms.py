import math

import attrs
import numpy as np
import pytest

from pacrobust import theory


def test_the_sums_worked_by_hand():
    terms = theory.bound_terms([10, 2], [0.01, 0.1], lr=0.1)
    assert attrs.astuple(terms) == pytest.approx((0.3, math.log(1000), math.log(10), 2, 0))


def test_unstable_and_noiseless_modes_are_left_out_and_counted():
    values = [47, 10, 5, -1]
    variances = theory.stationary_variance(values, [0.05, 0.05, 0, 0.05], lr=0.1, momentum=0.9)
    terms = theory.bound_terms(values, variances, lr=0.1)
    assert (terms.modes, terms.left_out) == (1, 3)
    assert terms.trace == pytest.approx(3.392857e-2)
    assert terms.entropy == pytest.approx(-math.log(3.392857e-3))


def test_with_no_mode_left_nothing_is_nan():
    assert theory.bound_terms([47, 50], [np.inf] * 2, lr=0.1) == theory.BoundTerms(0, 0, 0, 0, 2)


def test_a_tenfold_drop_adds_ln_10_a_mode_to_the_entropy_but_not_to_the_net_entropy():
    values = np.linspace(2, 1, 20)
    before, after = (
        theory.bound_terms(
            values, theory.stationary_variance(values, 0.05, lr=lr, momentum=0.9), lr=lr
        )
        for lr in (1e-4, 1e-5)
    )
    assert after.entropy - before.entropy == pytest.approx(20 * math.log(10), abs=1e-3)
    assert after.net_entropy == pytest.approx(before.net_entropy, abs=1e-3)


def test_there_is_no_net_entropy_at_a_rate_of_zero():
    terms = theory.bound_terms([10], [0.01], lr=0)
    assert terms.net_entropy is None
    assert terms.entropy == pytest.approx(math.log(100))
