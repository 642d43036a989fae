import copy

import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.testing import check

FAST = {"attack": {"steps": 1}}


def step(model, images, labels, **options):
    batch = pr.Batch(images=images, labels=labels, indices=torch.arange(len(labels)))
    context = pr.Context(threat=pr.Threat(radius=0.1), generator=torch.Generator())
    sam = pr.registry.create("method", "sam", base="standard", **options)
    return sam.backward(model, batch, context)


def softmax_regression(weights, inputs, labels):
    """Return the losses and their mean's gradient in closed form. The last column is the bias."""
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    odds = np.exp(inputs @ weights.T)
    shares, targets = odds / odds.sum(1, keepdims=True), np.eye(len(weights))[labels]
    return -np.log((shares * targets).sum(1)), (shares - targets).T @ inputs / len(inputs)


@pytest.mark.parametrize("size", [0.0, 0.05, 2.0])
def test_the_gradient_is_the_closed_form_at_the_shifted_weights(size):
    generator = np.random.default_rng(0)
    weights, inputs = generator.normal(size=(3, 5)), generator.random((6, 4))
    labels = np.arange(6) % 3
    losses, first = softmax_regression(weights, inputs, labels)
    _, expected = softmax_regression(weights + size * first / np.linalg.norm(first), inputs, labels)
    model = nn.Linear(4, 3).double()
    model.load_state_dict(
        {"weight": torch.tensor(weights[:, :4]), "bias": torch.tensor(weights[:, 4])}
    )

    returned = step(model, torch.tensor(inputs), torch.tensor(labels), size=size)

    found = np.column_stack([model.weight.grad, model.bias.grad])
    np.testing.assert_allclose(found, expected, rtol=1e-10)
    np.testing.assert_allclose(returned.numpy(), losses, rtol=1e-10)
    np.testing.assert_array_equal(model.weight.detach().numpy(), weights[:, :4])


def test_batch_norm_learns_from_the_unshifted_pass_alone():
    torch.manual_seed(0)
    model, images = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)), torch.rand(6, 4)
    plain = copy.deepcopy(model)
    plain(images)
    step(model, images, torch.arange(6) % 3, size=1.0)
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_a_zero_gradient_shifts_nothing():
    model = nn.Linear(4, 3, bias=False)
    step(model, torch.zeros(2, 4), torch.arange(2))
    assert torch.equal(model.weight.grad, torch.zeros(3, 4))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sam", {"base": FAST}),
        ("sam", {"base": {"name": "trades", **FAST}}),
        ("sam", {"base": {"name": "awp", "base": FAST}}),
        ("sam", {"base": {"name": "semi-supervised", "base": "standard"}}),
        ("awp", {"base": {"name": "sam", "base": "standard"}}),
    ],
)
def test_it_keeps_the_contract_in_any_composition(name, options):
    check(pr.registry.create("method", name, **options)).require()
