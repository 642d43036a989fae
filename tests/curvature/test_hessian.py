import copy
import itertools

import attrs
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pacrobust as pr
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import Landscape
from pacrobust.curvature.modes import find_modes
from tests.small import context_of, feed_of, network_of, random_split, with_batch_norm

DECAY = 0.01


def hessian_of(network, feed, method="pgd-at", statistics="batch"):
    method = pr.registry.create("method", method) if isinstance(method, str) else method
    landscape = Landscape(network, method, context_of(), feed.streams, statistics)
    batches = [landscape.freeze(batch, i) for i, batch in enumerate(feed.epoch(0))]
    return Hessian(landscape, batches, DECAY)


def dense(network, batches, training=True):
    """Return the Hessian in float64, from torch's functional interface and a loss written out."""
    module = copy.deepcopy(network.module).double().train(training)
    shapes = {name: parameter.shape for name, parameter in module.named_parameters()}

    def loss(flat):
        parts = flat.split([shape.numel() for shape in shapes.values()])
        weights = {n: part.view(s) for (n, s), part in zip(shapes.items(), parts, strict=True)}
        logits = [
            torch.func.functional_call(module, weights, each.batch.adversarial.double())
            for each in batches
        ]
        labels = torch.cat([each.batch.labels for each in batches])
        return F.cross_entropy(torch.cat(logits), labels) + DECAY / 2 * flat.square().sum()

    flat = nn.utils.parameters_to_vector(module.parameters()).detach()
    return torch.autograd.functional.hessian(loss, flat)


def modes_of(hessian, top, estimator="lanczos", **options):
    solver = pr.registry.create("estimator", estimator, **options)
    return find_modes(hessian, solver, top, torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def network():
    return network_of(with_batch_norm)


@pytest.fixture(scope="module")
def hessian(network):
    return hessian_of(network, feed_of(random_split(40), 16))


@pytest.mark.parametrize("statistics", ["batch", "running"])
def test_products_agree_with_a_dense_float64_hessian(network, statistics):
    hessian = hessian_of(network, feed_of(random_split(40), 16), statistics=statistics)
    expected = dense(network, hessian.batches, statistics == "batch")
    found = hessian(torch.eye(hessian.size)).double()
    assert (found - expected).abs().max() < 1e-5 * expected.abs().max()


def test_lanczos_finds_the_dense_hessians_largest_eigenpairs(network, hessian):
    values, vectors = torch.linalg.eigh(dense(network, hessian.batches))
    modes = modes_of(hessian, 6)
    assert modes.eigenvalues == pytest.approx(values.flip(0)[:6].numpy(), rel=1e-4)
    assert (modes.vectors.double() @ vectors.flip(1)[:, :6]).diagonal().abs().min() > 0.999


def test_power_iteration_finds_its_largest_magnitudes(network, hessian):
    values = torch.linalg.eigvalsh(dense(network, hessian.batches)).tolist()
    expected = sorted(sorted(values, key=abs)[-3:], reverse=True)
    found = modes_of(hessian, 3, "power", iterations=150).eigenvalues
    assert found == pytest.approx(expected, rel=1e-3)


def test_residuals_and_the_spread_between_halves_are_those_of_the_dense_matrices(network, hessian):
    modes = modes_of(hessian, 3, "power", iterations=3)
    vectors, values = modes.vectors.double(), torch.from_numpy(modes.eigenvalues)
    errors = vectors @ dense(network, hessian.batches) - vectors * values[:, None]
    assert modes.residuals == pytest.approx(errors.norm(dim=1) / abs(values), rel=1e-3)
    difference = dense(network, hessian.batches[:1]) - dense(network, hessian.batches[1:])
    spread = (vectors @ difference @ vectors.T).diagonal().abs()
    assert modes.spread == pytest.approx(spread, rel=1e-3, abs=1e-5)


def test_batches_of_7_or_of_50_give_the_same_eigenvalues_without_batch_norm():
    network = network_of(
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(16, 5), nn.Tanh(), nn.Linear(5, 3))
    )
    small, large = (hessian_of(network, feed_of(random_split(60), b), "standard") for b in (7, 50))
    assert modes_of(small, 4).eigenvalues == pytest.approx(modes_of(large, 4).eigenvalues, rel=1e-4)


def test_dropout_masks_are_frozen_so_the_operator_is_one_symmetric_matrix(hessian):
    dropping = hessian_of(network_of(lambda: with_batch_norm(0.5)), feed_of(random_split(40), 16))
    identity = torch.eye(dropping.size)
    matrix = torch.cat([dropping(part) for part in identity.split(25)])
    assert torch.equal(matrix, dropping(identity))
    assert torch.allclose(matrix, matrix.T, atol=1e-5)
    assert not torch.allclose(matrix, hessian(identity), atol=1e-2)


def test_a_product_goes_through_a_vision_transformer():
    spec = pr.Spec(channels=3, height=8, width=8, classes=3)
    network = network_of(lambda: pr.registry.create("model", "vit-tiny").build(spec))
    hessian = hessian_of(network, feed_of(random_split(2, (3, 8, 8)), 2), "standard")
    vectors = torch.randn(2, hessian.size, generator=torch.Generator().manual_seed(0))
    crossed = (hessian(vectors) - DECAY * vectors).double() @ vectors.double().T
    crossed = crossed.numpy()
    assert crossed[0, 1] == pytest.approx(crossed[1, 0], rel=1e-2)
    assert crossed[0, 1] != 0


def test_more_modes_than_parameters_is_a_clear_error(hessian):
    with pytest.raises(pr.InputError, match="75 parameters, and so no 76 eigenvalues"):
        modes_of(hessian, 76)


@attrs.frozen(kw_only=True)
class Drifting(pr.Method):
    calls: object = attrs.Factory(lambda: itertools.count(1))

    def loss(self, model, batch):
        return batch.cross_entropy(model(batch.images)) * next(self.calls)


def test_a_loss_that_changes_between_calls_is_refused(network):
    hessian = hessian_of(network, feed_of(random_split(8), 8), Drifting())
    with pytest.raises(pr.PacrobustError, match="no Hessian"):
        hessian.landscape.check_repeatable(hessian.batches[0])


class Careless(pr.Estimator):
    def solve(self, operator, top, *, generator):
        vectors = torch.ones(top, operator.size) / np.sqrt(operator.size)
        return pr.Eigenpairs(torch.ones(top), vectors)


def test_an_estimator_that_returns_one_vector_twice_is_refused(hessian):
    with pytest.raises(pr.PacrobustError, match="orthonormal"):
        find_modes(hessian, Careless(), 2, torch.Generator())


def test_weight_norm_gets_its_true_symmetric_hessian():
    layer = nn.utils.parametrizations.weight_norm
    network = network_of(lambda: nn.Sequential(nn.Flatten(), layer(nn.Linear(16, 3))))
    hessian = hessian_of(network, feed_of(random_split(12), 12), "standard")
    matrix = hessian(torch.eye(hessian.size))
    assert torch.allclose(matrix, matrix.T, atol=1e-5)
