import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pacrobust as pr


class Diagonal:
    device = torch.device("cpu")

    def __init__(self, values, dtype=torch.float32):
        self.values, self.dtype = torch.tensor(np.array(values), dtype=dtype), dtype
        self.size, self.products, self.largest_storage = len(values), 0, 0

    def __call__(self, vectors):
        self.products += len(vectors)
        self.largest_storage = max(self.largest_storage, vectors.untyped_storage().nbytes())
        return vectors * self.values


def solve(operator, top, name="lanczos", seed=0, **options):
    estimator = pr.registry.create("estimator", name, **options)
    pairs = estimator.solve(operator, top, generator=torch.Generator().manual_seed(seed))
    identity = torch.eye(top, dtype=operator.dtype)
    assert torch.allclose(pairs.vectors @ pairs.vectors.T, identity, atol=1e-4)
    return pairs.values.tolist()


def test_the_default_finds_the_algebraically_largest():
    assert solve(Diagonal([5, 3, -7, 1]), 2) == pytest.approx([5, 3], rel=1e-5)


def test_power_iteration_finds_the_largest_magnitudes_in_thirty_products_each():
    operator = Diagonal([5, 3, -7, 1])
    assert solve(operator, 2, "power") == pytest.approx([-7, 5], rel=1e-4)
    assert operator.products == 60


@pytest.mark.parametrize("name", ["lanczos", "power"])
@pytest.mark.parametrize("rest", [[1], np.linspace(-1, 1, 2000)], ids=["small", "large"])
def test_a_repeated_eigenvalue_is_found_each_time(name, rest):
    assert solve(Diagonal([5, 5, 5, 3, *rest]), 4, name) == pytest.approx([5, 5, 5, 3], rel=1e-4)


def test_repeats_are_found_where_no_rounding_error_reveals_them():
    operator = Diagonal([5, 5, 5, 4.5, 4, *np.linspace(0, 1, 500)], torch.float64)
    assert solve(operator, 3) == pytest.approx([5, 5, 5], rel=1e-4)


@pytest.mark.parametrize(("tolerance", "error"), [(1e-2, 1.2e-2), (1e-3, 1e-3)])
@pytest.mark.parametrize("seed", range(20))
def test_none_of_the_top_20_is_skipped_in_a_crowded_spectrum(seed, tolerance, error):
    generator = np.random.default_rng(seed)
    values = np.sort(np.arange(1, 3001) ** -0.6 * generator.uniform(0.8, 1.2, 3000))[::-1]
    found = solve(Diagonal(values), 20, seed=seed, tolerance=tolerance)
    assert found == pytest.approx(values[:20], rel=error)


@pytest.mark.parametrize("name", ["lanczos", "power"])
@pytest.mark.parametrize("values", [[0, 0, 0], [2, 0, 0, 0], [1, 1, 1], [3]])
def test_degenerate_operators_give_finite_orthonormal_vectors(name, values):
    top = min(3, len(values))
    assert solve(Diagonal(values), top, name) == pytest.approx(values[:top], abs=1e-5)


@settings(max_examples=40)
@given(st.lists(st.integers(-20, 20), min_size=1, max_size=80), st.integers(1, 8))
def test_any_spectrum_of_whole_numbers_is_solved(values, top):
    top = min(top, len(values))
    expected = sorted(values, reverse=True)[:top]
    assert solve(Diagonal(values), top) == pytest.approx(expected, abs=0.02)


def test_the_basis_stays_bounded_however_many_products_it_takes():
    values = np.linspace(1, 0, 300)
    operator = Diagonal(values)
    assert solve(operator, 5, tolerance=1e-4) == pytest.approx(values[:5], rel=1e-4)
    assert operator.products > 100
    assert operator.largest_storage <= (2 * 5 + 8) * 300 * 4


def test_the_budget_of_products_is_kept():
    operator = Diagonal(np.linspace(1, 0, 300))
    solve(operator, 5, max_products=12)
    assert operator.products == 12


def test_a_vector_as_long_as_a_wide_resnets_keeps_its_digits():
    operator = Diagonal(np.full(30_000_000, 2, np.float32))
    lanczos = pr.registry.create("estimator", "lanczos", max_products=1)
    pairs = lanczos.solve(operator, 1, generator=torch.Generator().manual_seed(0))
    assert pairs.values.item() == pytest.approx(2, rel=2e-6)


def test_without_the_recheck_the_same_values_cost_ten_products_less():
    checked, unchecked = (Diagonal(np.arange(1, 2001) ** -0.5) for _ in range(2))
    assert solve(unchecked, 5, recheck=False) == solve(checked, 5)
    assert checked.products - unchecked.products >= 10


def test_a_start_among_the_top_modes_saves_products():
    cold, warm = (Diagonal(np.arange(1, 200_001) ** -0.5) for _ in range(2))
    lanczos = pr.registry.create("estimator", "lanczos", recheck=False)
    expected = lanczos.solve(cold, 3, generator=torch.Generator()).values
    found = lanczos.solve_from(warm, 3, warm.values**2, generator=torch.Generator()).values
    assert found.tolist() == pytest.approx(expected.tolist(), rel=1e-4)
    assert warm.products < cold.products
