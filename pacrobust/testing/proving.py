"""The networks that verifiers are tried on, and misclassified points near their images."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pacrobust.core.data import Normalization, Spec
from pacrobust.core.network import Network
from pacrobust.core.threat import Threat
from pacrobust.testing.case import Case

NORMALIZATION = Normalization(0.5, 0.3)
OPERATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "a negative factor": lambda x: x * -4,
    "a skip connection": lambda x: x - 2 * x.relu(),
    "leaky_relu": lambda x: F.leaky_relu(x, -2.0),
    "sin": lambda x: (3 * x).sin(),
    "a product of features": lambda x: x * x,
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "max_pool1d": lambda x: F.max_pool1d(x[:, None], 3, 1, 1)[:, 0],
    "a choice by torch.where": lambda x: torch.where(x > 0, -x, 3 * x),
}
"""Each stands between two layers, where a verifier must either bound it or refuse it."""

_HIDDEN = 6
_STEPS = 12
_CLEARLY = 1e-4


class _Apply(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, features: Tensor) -> Tensor:
        return self.function(features)


def network_of(case: Case[Any], module: nn.Module) -> Network:
    """Return a module as the engine hands it over: behind a normalisation, and in eval mode."""
    return Network(module, NORMALIZATION, case.device).eval().requires_grad_(False)


def two_layers(case: Case[Any], between: Callable[[Tensor], Tensor] | None = None) -> Network:
    """Return two linear layers with a ReLU between them, or another operation."""
    spec = case.spec
    with case.streams.as_global("network"):
        first, last = nn.Linear(pixels(spec), _HIDDEN), nn.Linear(_HIDDEN, spec.classes)
    middle = _Apply(between) if between else nn.ReLU()
    return network_of(case, nn.Sequential(nn.Flatten(), first, middle, last))


def convolutional(case: Case[Any]) -> Network:
    """Return a convolution, batch norm with scales of both signs, a ReLU and average pooling."""
    spec, norm = case.spec, nn.BatchNorm2d(2)
    values = {"weight": (2, -3), "bias": (0.3, -0.2), "running_mean": (0.2, -0.1)}
    values["running_var"] = (0.2, 0.5)
    norm.load_state_dict(norm.state_dict() | {k: torch.tensor(v) for k, v in values.items()})
    stride = max(1, spec.height // 2), max(1, spec.width // 2)
    with case.streams.as_global("network"):
        body = nn.Sequential(nn.Conv2d(spec.channels, 2, 3, stride, 1), norm, nn.ReLU())
        body.extend([nn.AvgPool2d((min(2, spec.height), 1)), nn.Flatten()]).eval()
        features = body(torch.zeros(1, spec.channels, spec.height, spec.width)).shape[1]
        return network_of(case, body.append(nn.Linear(features, spec.classes)))


def pixels(spec: Spec) -> int:
    """Return how many values an image has."""
    return spec.channels * spec.height * spec.width


def distances_to_errors(network: Network, images: Tensor, labels: Tensor, norm: Threat) -> Tensor:
    """Return how far from each image lies a point that is clearly misclassified, or infinity.

    Each step goes just past where the margin would reach 0 if it were linear.
    """
    points = images
    for _ in range(_STEPS):
        margins = _margins(network, points := points.detach().requires_grad_(), labels)
        (gradient,) = torch.autograd.grad(-margins.sum(), points)
        direction = norm.direction(gradient, points.detach())
        slopes = (gradient * direction).flatten(1).sum(1).clamp(min=1e-6)
        lengths = (margins + 3 * _CLEARLY) / slopes * (margins > -_CLEARLY)
        points = (points + lengths.view(-1, 1, 1, 1) * direction).clamp(0, 1)
    points = points.detach()
    wrong = _margins(network, points, labels) <= -_CLEARLY
    return norm.size(points - images).masked_fill(~wrong, torch.inf)


def _margins(network: Network, points: Tensor, labels: Tensor) -> Tensor:
    logits: Tensor = network(points)
    rivals = logits.scatter(1, labels[:, None], -torch.inf).amax(1)
    return logits.gather(1, labels[:, None])[:, 0] - rivals
