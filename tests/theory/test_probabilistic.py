import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacrobust import theory


def test_the_published_bound_worked_by_hand():
    result = theory.published_pr_bound(
        0.1, kl=17, examples=1000, total_variation=0.25, delta=math.exp(-3)
    )
    assert result == pytest.approx(0.1 + 0.25 + 0.1)


def test_coverage_worked_by_hand():
    assert theory.basin_coverage([0.5, 0.5], starts=3) == pytest.approx((6 / 8, 49 / 64))
    assert theory.basin_coverage([1], starts=0) == (0, 0)
    assert theory.basin_coverage([1], starts=1) == (1, 1)


@given(weights=st.lists(st.integers(1, 9), min_size=2, max_size=4), starts=st.integers(0, 5))
def test_the_bounds_bracket_the_chance_found_by_enumeration(weights, starts):
    chances = [weight / sum(weights) for weight in weights]  # the last is that of no basin
    basins = set(range(len(chances) - 1))
    exact = sum(
        math.prod(chances[end] for end in ends)
        for ends in itertools.product(range(len(chances)), repeat=starts)
        if basins <= set(ends)
    )
    lower, upper = theory.basin_coverage(chances[:-1], starts=starts)
    assert lower - 1e-12 <= exact <= upper + 1e-12


def test_the_papers_product_is_positive_even_with_fewer_starts_than_basins():
    assert theory.basin_coverage([1 / 3] * 3, starts=2) == pytest.approx((0, (5 / 9) ** 3))
