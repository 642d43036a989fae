"""Interval bound propagation (IBP; Gowal et al., 2018)."""

from collections.abc import Iterator
from typing import Self

import attrs
import torch
from torch import Tensor

from pacrobust_builtin.bounds.graph import ROUNDING, Graph
from pacrobust_builtin.bounds.nodes import Affine, Linear, Node

_FEW_CLASSES = 16


@attrs.frozen(eq=False)
class Box:
    """An interval for each feature of each image."""

    centre: Tensor
    radius: Tensor

    @classmethod
    def between(cls, lower: Tensor, upper: Tensor, *, reuse: bool = False) -> Self:
        """With `reuse` it may overwrite both, since new memory costs more than the arithmetic."""
        if reuse and not (lower.requires_grad or upper.requires_grad):
            return cls(lower.lerp_(upper, 0.5), upper.sub_(lower))
        centre = torch.lerp(lower, upper, 0.5)
        return cls(centre, upper - centre)

    @classmethod
    def around(cls, images: Tensor, radius: float | Tensor) -> Self:
        """Return the L∞ ball, cut to the pixel range."""
        lower, upper = (images - radius).clamp_(min=0), (images + radius).clamp_(max=1)
        return cls.between(lower, upper, reuse=True)

    @property
    def lower(self) -> Tensor:
        return self.centre - self.radius

    @property
    def upper(self) -> Tensor:
        return self.centre + self.radius


@attrs.frozen(eq=False)
class MarginBounds:
    """How far each image's own logit is sure to stay above each other one.

    Attributes:
        lower: The bounds, of shape (images, classes), with 0 at each image's own class.
        slack: What rounding may have added to each.
    """

    lower: Tensor
    slack: Tensor

    def open_classes(self, labels: Tensor) -> Tensor:
        """Flag the classes that may still win. A NaN proves nothing."""
        return (~(self.lower > self.slack)).scatter_(1, labels[:, None], False)

    def verified(self, labels: Tensor) -> Tensor:
        return ~self.open_classes(labels).any(1)


def step(node: Node, *boxes: Box) -> Box:
    """Return the box of a node's output."""
    if isinstance(node, Affine):
        return Box(node(*(b.centre for b in boxes)), node.spread(*(b.radius for b in boxes)))
    return Box.between(boxes[0].lower.relu_(), boxes[0].upper.relu_(), reuse=True)


def propagate(graph: Graph, box: Box) -> Iterator[tuple[Node, Box]]:
    """Yield each node with its box, and keep only those that a later node needs."""
    last_user = {each: node for node in graph.nodes for each in node.inputs}
    boxes = {graph.nodes[0]: box}
    yield graph.nodes[0], box
    for node in graph.nodes[1:]:
        boxes[node] = step(node, *(boxes[each] for each in node.inputs))
        boxes = {key: each for key, each in boxes.items() if last_user.get(key) is not node}
        yield node, boxes[node]


def margins(graph: Graph, box: Box, labels: Tensor) -> MarginBounds:
    """Bound the margins over a box of images."""
    last = graph.nodes[-1]
    ends = {node: each for node, each in propagate(graph, box) if node in (last, *last.inputs)}
    return margins_from(last, ends, labels)


def margins_from(last: Node, boxes: dict[Node, Box], labels: Tensor) -> MarginBounds:
    """Bound the margins from the boxes of the logits and of their inputs.

    A last linear layer is folded into the differences of logits, which is tighter.
    """
    logits, own = boxes[last], labels[:, None]
    if isinstance(last, Linear):
        spread = _spread_of_differences(last.weight, boxes[last.inputs[0]].radius, labels)
    else:
        spread = (logits.radius.gather(1, own) + logits.radius).scatter(1, own, 0)
    lower = logits.centre.gather(1, own) - logits.centre - spread
    return MarginBounds(lower, rounding_slack(logits.centre, labels))


def rounding_slack(logits: Tensor, labels: Tensor) -> Tensor:
    """Return what the bound on each margin must exceed to count."""
    sizes = logits.detach().abs().clamp(min=1)
    return ROUNDING * sizes.maximum(sizes.gather(1, labels[:, None]))


def _spread_of_differences(weight: Tensor, radius: Tensor, labels: Tensor) -> Tensor:
    """Return |W[label] − W[class]|·r for each image and class."""
    if len(weight) > _FEW_CLASSES:
        return ((weight[labels, None] - weight).abs() @ radius[..., None])[..., 0]
    pairs = radius @ (weight[:, None] - weight).abs().flatten(0, 1).T  # one product is faster
    return pairs.view(len(labels), len(weight), -1).take_along_dim(labels[:, None, None], 1)[:, 0]
