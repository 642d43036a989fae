"""A network as a graph of linear layers, for the measures that multiply along its paths."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import attrs
import numpy as np
import torch
from torch import Tensor

from pacrobust import InputError, Snapshot
from pacrobust_builtin.recording import Call, record

_LAYERS = {"linear", "conv1d", "conv2d", "conv3d"}
_PREPARATIONS = {"add", "sub", "mul", "div", "truediv", "expand", "repeat", "interpolate"}
_UNITS = {
    *("relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "mish", "softplus", "sigmoid", "tanh"),
    *("hardtanh", "dropout", "dropout2d", "to", "float", "contiguous", "clone"),
}
_ROUTES = {
    *("flatten", "view", "reshape", "squeeze", "unsqueeze", "permute", "pad", "mean"),
    *("avg_pool2d", "adaptive_avg_pool2d", "max_pool2d", "adaptive_max_pool2d"),
}


@attrs.frozen(eq=False)
class PathNode:
    """One operation, without its bias.

    Attributes:
        kind: A "layer" is linear or convolutional, with any batch norm after it folded in. A
            "scale" is batch norm elsewhere. A "route" pools, pads or reshapes, or is an activation,
            which passes its input on.
        shape: That of its output for one image.
        apply: From its inputs, and its weight if it has one, to its output.
    """

    kind: Literal["input", "layer", "scale", "route", "sum"]
    shape: torch.Size
    inputs: tuple["PathNode", ...] = ()
    apply: Callable[..., Tensor] = lambda features: features
    weight: Tensor | None = None


def layer_graph(snapshot: Snapshot) -> list[PathNode]:
    """Return what leads to the logits, each node after its inputs.

    What precedes the first layer, such as the images' normalisation, is left out.
    """
    image = next(snapshot.batches("train", 1)).images
    with torch.no_grad():
        return record(snapshot.network, image, PathNode("input", image.shape), _node, _refusal)[0]


def log_product(graph: Sequence[PathNode], norm: Callable[[PathNode, Tensor], float]) -> float:
    """Multiply the layers' norms along the graph, and add where branches meet; return the log."""
    logs: dict[PathNode, float] = {}
    for node in graph:
        logs[node] = np.logaddexp.reduce([logs[each] for each in node.inputs] or [0.0])
        if node.weight is not None:
            largest = float(node.weight.abs().max())
            is_plain = node.kind == "scale" or not 0 < largest < math.inf
            gain = largest if is_plain else largest * norm(node, node.weight / largest)
            logs[node] += math.log(gain) if gain else -math.inf
    return logs[graph[-1]]


def _node(call: Call[PathNode]) -> PathNode | None:
    if not isinstance(call.result, Tensor):
        return None
    name, func, args, options = call.name, call.function, call.args, call.options
    inputs, shape = call.inputs, call.result.shape
    if name in _LAYERS and len(inputs) == 1 and len(args) > 1:
        options.pop("bias", None)
        weight, rest = args[1].detach(), args[3:]
        return PathNode(
            "layer", shape, inputs, lambda x, w: func(x, w, None, *rest, **options), weight
        )
    if name == "batch_norm" and options.get("training") is False:
        return _normalised(inputs[0], args[2], options["weight"], options["eps"])
    is_early = all(each.kind == "input" for each in inputs)
    is_learnt = any(isinstance(each, torch.nn.Parameter) for each in args)
    if is_early and not is_learnt and name in _PREPARATIONS | _UNITS | _ROUTES:
        return PathNode("input", shape)
    if name in _UNITS:
        return PathNode("route", shape, inputs[:1])
    if name in _ROUTES:
        return PathNode(
            "route", shape, inputs, lambda x: func(x.contiguous(), *args[1:], **options)
        )
    if name in ("add", "iadd") and not options and [each.shape for each in inputs] == [shape] * 2:
        return PathNode("sum", shape, inputs, torch.add)
    raise _refusal(f"`{name}`")


def _normalised(node: PathNode, variance: Tensor, gain: Tensor | None, eps: float) -> PathNode:
    scale = (1 if gain is None else gain) / (variance + eps).sqrt()
    if node.kind == "layer" and node.weight is not None and node.weight.dim() == len(node.shape):
        folded = node.weight * scale.view(-1, *[1] * (node.weight.dim() - 1))
        return attrs.evolve(node, weight=folded)
    return PathNode(
        "scale", node.shape, (node,), torch.mul, scale.view(-1, *[1] * len(node.shape[2:]))
    )


def _refusal(what: str) -> InputError:
    return InputError(
        "It is defined for linear layers, convolutions, batch norm with running statistics, "
        f"activations, pooling and residual sums, but this network uses {what}. Remove it from "
        "`measure`."
    )
