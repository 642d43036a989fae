"""How certified training starts: the ramp, and Shi et al.'s (2021) weights and penalties."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from pacrobust_builtin.bounds.intervals import Box
from pacrobust_builtin.bounds.nodes import Convolution, Linear, Node, Relu

_KNEE, _POWER = 0.25, 4
_TOLERANCE = 0.5
_TINY = 1e-12


def smoothed(share: float) -> float:
    """Bend a linear ramp: a fourth power for its first quarter, and then that curve's tangent."""
    rise = _POWER * (1 - _KNEE) + _KNEE
    if share < _KNEE:
        return (share / _KNEE) ** _POWER * _KNEE / rise
    return 1 - (1 - share) * _POWER / rise


def layer_weights(model: nn.Module) -> dict[str, Tensor]:
    """Return the weight of each linear and convolutional layer, by name."""
    kinds = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d
    return {
        f"{name}.weight".lstrip("."): layer.weight
        for name, layer in model.named_modules()
        if isinstance(layer, kinds)
    }


def narrow_weights(model: nn.Module, generator: torch.Generator) -> dict[str, Tensor]:
    """Draw each layer but the last from N(0, 2π/fan-in²), under which boxes keep their width."""
    hidden = [(name, w) for name, w in layer_weights(model).items()][:-1]
    return {
        name: torch.randn(w.shape, generator=generator) * (math.sqrt(2 * math.pi) / w[0].numel())
        for name, w in hidden
        if isinstance(w, nn.Parameter)
    }


def penalties(boxes: Mapping[Node, Box]) -> Tensor | float:
    """Return the mean over the ReLUs of the penalties on wide boxes and on one-sided units."""
    inner = [boxes[node.inputs[0]] for node in boxes if isinstance(node, Relu)]
    layers = [node for node in boxes if isinstance(node, Linear | Convolution)]
    if not inner or not layers:
        return 0.0
    first = boxes[layers[0].inputs[0]].radius.mean()
    terms = [_shortfall(first / box.radius.mean().clamp(_TINY)) + _imbalance(box) for box in inner]
    return torch.stack(terms).mean()


def _imbalance(box: Box) -> Tensor:
    """Compare the always active units with the never active, by their centres' sum and spread."""
    centre = box.centre
    active, inactive = ((side > box.radius).to(centre.dtype) for side in (centre, -centre))
    squares = (centre - centre.mean()).square()
    sums = _ratio((centre * active).sum(), -(centre * inactive).sum())
    spreads = _ratio((squares * active).sum(), (squares * inactive).sum())
    return (_shortfall(sums) + _shortfall(spreads)) * (active.amax() * inactive.amax())


def _ratio(one: Tensor, other: Tensor) -> Tensor:
    return torch.minimum(one, other) / torch.maximum(one, other).clamp(_TINY)


def _shortfall(ratio: Tensor) -> Tensor:
    return (1 - ratio / _TOLERANCE).relu()
