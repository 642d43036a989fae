import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pacrobust as pr
from tests.api.networks import (
    DATA,
    IMAGES,
    LABELS,
    QUICK,
    REPARAMETRISED,
    SAME_FUNCTION,
    SGD,
    linear,
    seeded,
)
from tests.small import with_batch_norm
from tests.testing.variants import HiddenSquare

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")


def dense_hessian(model):
    def loss(vector):
        return F.cross_entropy(
            F.linear(IMAGES.flatten(1), vector[:32].view(2, 16), vector[32:]), LABELS
        )

    vector = nn.utils.parameters_to_vector(model.parameters()).detach()
    return torch.autograd.functional.hessian(loss, vector).double() + 0.01 * torch.eye(34)


@pytest.mark.parametrize("kind", [*SAME_FUNCTION, "half"])
def test_eigenvalues_are_the_dense_hessians(kind):
    probe = pr.probe((SAME_FUNCTION | REPARAMETRISED)[kind](linear()), DATA, radius=0, **QUICK)
    expected = torch.linalg.eigvalsh(dense_hessian(linear())).flip(0)[:2]
    np.testing.assert_allclose(probe.eigenvalues, expected, rtol=2e-3)


@pytest.mark.parametrize("kind", ["weight norm", "parametrised"])
def test_weight_norm_has_its_true_curvature(kind):
    def loss(vector):
        length, direction = vector[:2, None], vector[2:34].view(2, 16)
        weight = length * direction / direction.square().sum(1, keepdim=True).sqrt()
        return F.cross_entropy(F.linear(IMAGES.flatten(1), weight, vector[34:]), LABELS)

    layer = linear()[1].requires_grad_(False)
    start = torch.cat([layer.weight.norm(dim=1), layer.weight.flatten(), layer.bias])
    expected = torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, start)).flip(0) + 0.01
    probe = pr.probe(REPARAMETRISED[kind](linear()), DATA, radius=0, **QUICK)
    np.testing.assert_allclose(probe.eigenvalues, expected[:2], rtol=2e-3)
    assert list(probe.layers) == ["1"]


def test_noise_and_variance_follow_from_per_example_gradients():
    model = linear()
    probe = pr.probe(model, DATA, radius=0, top=1, noise_batches=400, **SGD)
    values, vectors = torch.linalg.eigh(dense_hessian(model))
    errors = (model(IMAGES).softmax(1) - torch.eye(2)[LABELS]).detach()
    gradients = torch.cat([(errors[:, :, None] * IMAGES.flatten(1)[:, None]).flatten(1), errors], 1)
    noise = float((gradients.double() @ vectors[:, -1]).var(correction=0)) / 16
    assert probe.noise[0] == pytest.approx(noise, rel=0.25)
    curvature = float(values[-1])
    expected = 0.1 * probe.noise[0] * 1.9 / (curvature * 0.1 * (3.8 - 0.1 * curvature))
    assert probe.variance[0] == pytest.approx(expected, rel=1e-2)


def test_layers_hold_the_dense_eigenvectors_shares_and_frozen_ones_none():
    model = seeded(
        lambda: nn.Sequential(
            nn.Flatten(), nn.Linear(16, 4), nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 2, bias=False)
        )
    )
    model[1].requires_grad_(False)
    features = model[:2](IMAGES)

    def loss(vector):
        hidden = F.linear(features, vector[:12].view(3, 4), vector[12:15]).tanh()
        return F.cross_entropy(hidden @ vector[15:].view(2, 3).T, LABELS)

    start = nn.utils.parameters_to_vector(model[2:].parameters()).detach()
    top = torch.linalg.eigh(torch.autograd.functional.hessian(loss, start))[1][:, -1]
    probe = pr.probe(model, DATA, radius=0, **QUICK)
    shares = {name: share[0] for name, share in probe.layers.items()}
    expected = {"2": float(top[:15].square().sum()), "4": float(top[15:].square().sum())}
    assert shares == pytest.approx(expected, abs=1e-2)
    assert "in layer 4" in repr(probe)


def test_a_model_made_in_inference_mode_is_probed():
    reference = seeded(with_batch_norm)
    with torch.inference_mode():
        found = pr.probe(copy.deepcopy(reference), DATA, radius=0, statistics="running", **QUICK)
    expected = pr.probe(reference, DATA, radius=0, statistics="running", **QUICK)
    np.testing.assert_array_equal(found.eigenvalues, expected.eigenvalues)


def test_a_lone_last_image_does_not_break_batch_norm():
    model = seeded(lambda: nn.Sequential(nn.Flatten(), nn.BatchNorm1d(16), nn.Linear(16, 2)))
    assert pr.probe(model, (IMAGES[:33], LABELS[:33]), radius=0, **QUICK).examples == 32


def test_unconverged_modes_raise_a_warning():
    with pytest.warns(RuntimeWarning, match="did not converge"):
        probe = pr.probe(seeded(with_batch_norm), DATA, radius=0, tolerance=1e-12, **QUICK)
    assert not probe.converged.any()


def test_a_probe_warns_of_a_backward_that_may_hide_curvature():
    class Squared(nn.Linear):
        def forward(self, images):
            return HiddenSquare.apply(super().forward(images.flatten(1)))

    data = torch.linspace(0, 1, 128).view(8, 1, 4, 4), torch.arange(8) % 2
    sgd = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.0, "batch_size": 4}
    with pytest.warns(RuntimeWarning, match="custom autograd Function: HiddenSquare"):
        found = pr.probe(Squared(16, 2), data, radius=0, top=1, noise_batches=2, **sgd)
    assert "detaches nothing" in repr(found)
