"""A network as affine maps and ReLUs, at its present weights."""

import collections
from collections.abc import Sequence

import attrs
import torch
from torch import Tensor, jit, nn

from pacrobust_builtin.bounds.nodes import (
    Input,
    Layer,
    LogSoftmax,
    Node,
    Scale,
    Unknown,
)
from pacrobust_builtin.bounds.rules import node_for, refusal
from pacrobust_builtin.recording import leading_to, record

ROUNDING = 1e-4
"""The share of a logit, or of 1 if that is more, which is put down to rounding."""


@attrs.frozen(eq=False)
class Graph:
    """Nodes in order, from the `Input` to the logits. Gradients reach the model's weights."""

    nodes: Sequence[Node]

    def __call__(self, images: Tensor) -> Tensor:
        values = {self.nodes[0]: images}
        for node in self.nodes[1:]:
            values[node] = node(*(values[each] for each in node.inputs))
        return values[self.nodes[-1]]


def trace(model: nn.Module, images: Tensor, *, strict: bool = False) -> tuple[Graph, Tensor]:
    """Run a model once, and return its graph and its logits.

    In training mode batch norm becomes the affine map that it was for these images.
    """
    if any(isinstance(each, jit.ScriptModule) for each in model.modules()):
        raise refusal("a TorchScript module")
    first: Node = Input((), images.shape[1:])
    nodes, logits = record(model, images, first, node_for, refusal, strict=strict)
    nodes = nodes[:-1] if isinstance(nodes[-1], LogSoftmax) else nodes
    for node in nodes:
        if isinstance(node, Unknown | LogSoftmax):
            raise refusal(
                node.name if isinstance(node, Unknown) else "`log_softmax` before its end"
            )
    return Graph(_folded(nodes, images.dtype)), logits


@torch.no_grad()
def checked_graph(model: nn.Module, images: Tensor) -> Graph:
    """Return a model's graph, once it has given the model's logits on other images.

    That finds what a recording misses: random draws, or a batch's statistics.
    """
    pixels = torch.arange(3 * images[0].numel(), device=images.device).view(3, *images.shape[1:])
    patterns = (pixels * 0.618034).frac().to(images.dtype)
    graph, _ = trace(model, patterns[:2], strict=True)
    others = torch.cat([patterns[2:], images[:1], images[-1:]])
    ours, theirs = graph(others), model(others)
    scale = ours.amax(1, keepdim=True).abs().clamp(min=1)
    ours, theirs = (each.log_softmax(1) / scale for each in (ours, theirs))
    if not torch.allclose(ours, theirs, rtol=ROUNDING, atol=ROUNDING, equal_nan=True):
        raise refusal(
            "something that cannot be followed, such as random numbers or a batch's own statistics"
        )
    return graph


def _folded(nodes: Sequence[Node], dtype: torch.dtype) -> list[Node]:
    """Give all constants one type, and fold each `Scale` into the layer before it if it can."""
    users = collections.Counter(each for node in nodes for each in node.inputs)
    new: dict[Node, Node] = {}
    for node in nodes:
        inputs = tuple(new[each] for each in node.inputs)
        new[node] = attrs.evolve(node.converted(lambda each: each.to(dtype)), inputs=inputs)
        if isinstance(scale := new[node], Scale) and users[node.inputs[0]] == 1:
            new[node] = _fold(scale.inputs[0], scale) or scale
    return leading_to(new[nodes[-1]], list(new.values()))


def _fold(layer: Node, scale: Scale) -> Node | None:
    factor, shift = scale.factor, scale.shift
    if isinstance(layer, Scale):
        return attrs.evolve(layer, factor=factor * layer.factor, shift=factor * layer.shift + shift)
    if not isinstance(layer, Layer):
        return None
    by_channel = (len(layer.weight), *[1] * (layer.weight.dim() - 2))
    if torch.broadcast_shapes(factor.shape, shift.shape, by_channel) != by_channel:
        return None
    factor, shift = factor.expand(by_channel), shift.expand(by_channel).flatten()
    bias = shift if layer.bias is None else factor.flatten() * layer.bias + shift
    return attrs.evolve(layer, weight=layer.weight * factor[..., None], bias=bias)
