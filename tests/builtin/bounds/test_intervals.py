import pytest
import torch
from torch import nn

from pacrobust_builtin.bounds.graph import checked_graph
from pacrobust_builtin.bounds.intervals import Box, margins


def bounds(model, images, labels, radius):
    with torch.no_grad():
        return margins(checked_graph(model, images), Box.around(images, radius), labels)


def linear(*rows, bias=None):
    layer = nn.Linear(len(rows[0]), len(rows))
    layer.weight.data = torch.tensor(rows)
    layer.bias.data = torch.tensor(bias or [0.0] * len(rows))
    return layer


@pytest.mark.parametrize("classes", [3, 40])
def test_a_linear_model_s_margins_are_those_at_its_worst_corners(classes):
    torch.manual_seed(0)
    model, images, labels = nn.Linear(6, classes), torch.rand(8, 6), torch.randint(classes, (8,))
    found = bounds(model, images, labels, 0.3).lower
    for image, label, row in zip(images, labels, found, strict=True):
        corners = (image - 0.3 * (model.weight[label] - model.weight).sign()).clamp(0, 1)
        logits = model(corners)
        torch.testing.assert_close(row, logits[:, label] - logits.diagonal())


def test_a_network_worked_by_hand():
    """x ∈ [0, 0.3] × [0.4, 0.8], so h₁ = (x₁ − x₂ + 0.5)₊ ∈ [0, 0.4] and h₂ ∈ [0.4, 1.1]."""
    hidden = linear([1.0, -1.0], [1.0, 1.0], bias=[0.5, 0.0])
    model = nn.Sequential(hidden, nn.ReLU(), linear([1.0, 3.0], [2.0, 1.0]))
    images, labels = torch.tensor([[0.1, 0.6]] * 2), torch.tensor([0, 1])
    found = bounds(model, images, labels, 0.2)
    torch.testing.assert_close(found.lower, torch.tensor([[0, -0.4 + 0.8], [0 - 2.2, 0]]))
    assert found.verified(labels).tolist() == [True, False]
    # Without a last linear layer, the logits' own intervals are compared: [1.2, 3.7], [0.4, 1.9].
    found = bounds(model.append(nn.ReLU()), images, labels, 0.2)
    torch.testing.assert_close(found.lower, torch.tensor([[0, 1.2 - 1.9], [0.4 - 3.7, 0]]))


@pytest.mark.parametrize(
    ("bias", "verified"),
    [
        ([0.0, 0.0], False),
        ([100.001, 100.0], False),
        ([100.1, 100.0], True),
        ([1e-6, 0.0], False),
        ([0.1, -1e9], True),
    ]
    + [([value, 0.0], False) for value in (torch.nan, torch.inf)],
)
def test_a_tie_a_lead_within_rounding_or_a_logit_that_is_not_finite_proves_nothing(bias, verified):
    model, labels = linear([0.0], [0.0], bias=bias), torch.tensor([0])
    assert bounds(model, torch.ones(1, 1), labels, 0.1).verified(labels).item() == verified
