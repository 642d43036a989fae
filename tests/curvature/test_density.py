import attrs
import numpy as np
import pytest
import torch

import pacrobust as pr
from pacrobust.curvature.density import spectral_density
from tests.regression import Regression


@attrs.frozen
class Diagonal:
    values: torch.Tensor
    device = torch.device("cpu")
    dtype = torch.float32

    @property
    def size(self):
        return len(self.values)

    def __call__(self, vectors):
        return vectors * self.values


def density_of(values, steps=30, starts=2, together=1):
    operator = Diagonal(torch.as_tensor(values, dtype=torch.float32))
    return spectral_density(operator, steps, starts, torch.Generator(), together)


@pytest.mark.parametrize("copies", [1, 1000])
def test_three_eigenvalues_give_three_real_nodes_of_equal_weight(copies):
    density = density_of([1, 2, 3] * copies)
    assert density.nodes == pytest.approx(np.array([[1, 2, 3]] * 2), rel=1e-5)
    assert density.weights == pytest.approx(np.full((2, 3), 1 / 3), rel=1e-5)


def test_a_zero_matrix_has_one_node():
    density = density_of([0] * 5)
    assert (density.nodes.tolist(), density.count(0, 1)) == ([[0], [0]], (pytest.approx(5), 0))


def test_outliers_keep_their_weight_although_they_come_back_as_copies():
    values = np.concatenate([[50, 20, -8], np.linspace(-1, 1, 2000) ** 3])
    density = density_of(values, steps=60)
    assert np.sum(density.nodes[0] > 49) > 1
    for low, high in ((40, 60), (10, 30), (-9, -2)):
        assert density.count(low, high)[0] == pytest.approx(1, rel=1e-3)
    for power in (1, 2, 4):
        moment = (density.weights * density.nodes**power).sum(1)
        assert moment == pytest.approx(np.mean(values**power), rel=1e-3)
    assert "from -8 to 50" in repr(density)


def test_starts_that_share_their_passes_give_the_same():
    values = np.linspace(-1, 3, 50)
    alone, shared = (density_of(values, 5, starts=3, together=each) for each in (1, 2))
    assert shared.nodes == pytest.approx(alone.nodes)


def test_a_product_that_is_not_finite_is_an_error():
    with pytest.raises(pr.PacrobustError, match="not finite"):
        density_of([1, np.nan])


def test_a_probe_gives_the_density_of_its_own_hessian_only_when_asked():
    problem = Regression()
    probe = problem.probe(0.01, top=1, density=10, density_starts=3).probe
    expected = np.tile(np.linalg.eigvalsh(problem.hessian), (3, 1))
    assert probe.row()["density_nodes"] == pytest.approx(expected, rel=1e-3)
    assert problem.probe(0.01).probe.density is None
