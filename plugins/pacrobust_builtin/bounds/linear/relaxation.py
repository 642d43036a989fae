"""A network with each ReLU held between two lines, and the bounds that follow from that.

All bounds are on deviations from a *reference*: the pass of the box's centre along the lower lines.
So no affine node's offset enters the backward pass, and each ReLU has one intercept.
"""

from collections.abc import Iterator, Mapping
from typing import Protocol, Self

import attrs
import torch
from torch import Tensor

from pacrobust_builtin.bounds.graph import Graph
from pacrobust_builtin.bounds.intervals import Box, step
from pacrobust_builtin.bounds.linear.region import Region, dot
from pacrobust_builtin.bounds.linear.rows import Rows, channels_last, neurons
from pacrobust_builtin.bounds.nodes import Affine, Convolution, Linear, Node, Relu, Reshape, Scale

_CPU_NUMBERS, _GPU_NUMBERS = 2**20, 2**24  # in one tensor of rows; on a CPU it should stay in cache


class _Relaxed(Protocol):
    def before(self, rows: Rows) -> tuple[Tensor, Tensor]: ...


@attrs.frozen(eq=False)
class Lines:
    """For a ReLU's deviations: slope·δ ≤ δ_out ≤ (slope + extra)·δ + gap."""

    slope: Tensor = attrs.field(converter=channels_last)
    extra: Tensor = attrs.field(converter=channels_last)
    gap: Tensor = attrs.field(converter=channels_last)

    @classmethod
    def over(cls, box: Box, reference: Tensor) -> Self:
        """Take the chord above, and below it the slope 0 or 1, whichever leaves the less area."""
        lower, upper = box.lower.clamp_(max=0), box.upper.clamp_(min=0)
        chord = upper.div_((upper - lower).clamp_(min=torch.finfo(upper.dtype).tiny))
        slope = chord.round()
        extra = chord - slope
        return cls(slope, extra, (extra * reference).addcmul_(chord, lower, value=-1))

    def before(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """Return the coefficients and the constants of lower bounds in the ReLU's input."""
        negative = rows.values.clamp(max=0)
        values = rows.pick(self.slope).mul_(rows.values).addcmul_(rows.pick(self.extra), negative)
        return values, dot(rows.pick(self.gap), negative)


class Relaxation:
    """Bounds for each node of a graph over a region, found from the first node to the last."""

    def __init__(self, graph: Graph, region: Region) -> None:
        self.graph, self.region = graph, region
        self.boxes = {graph.nodes[0]: region.box}
        self.reference = {graph.nodes[0]: region.box.centre}
        self.lines: dict[Node, Lines] = {}
        self._widest = 1
        for node in graph.nodes[1:]:
            references = [self.reference[each] for each in node.inputs]
            if isinstance(node, Relu):
                self._refine(node.inputs[0])
                self.lines[node] = Lines.over(self.boxes[node.inputs[0]], references[0])
                self.reference[node] = references[0] * self.lines[node].slope
            else:
                self.reference[node] = node(*references)
            self.boxes[node] = step(node, *(self.boxes[each] for each in node.inputs))

    def lowest(self, rows: Rows) -> Tensor:
        """Bound each row's deviation from its value at the reference, from below."""
        pixels, constants = self.back(rows, self.lines)
        return constants + self.region.lowest(pixels)

    def back(self, rows: Rows, lines: Mapping[Node, _Relaxed]) -> tuple[Rows, Tensor]:
        """Return a lower bound on each row that is linear in the pixels, and its constant."""
        pending, total = {rows.node: rows}, rows.values.new_zeros(len(rows.values))
        for node in reversed(self.graph.nodes):
            if node not in pending:
                continue
            rows = pending.pop(node)
            self._widest = max(self._widest, rows.values.shape[1:].numel())
            if not node.inputs:
                break
            if isinstance(node, Affine):
                parts = rows.before(node)
            else:
                values, constants = lines[node].before(rows)
                parts = [attrs.evolve(rows, node=node.inputs[0], values=values)]
                total += constants
            for part in parts:
                pending[part.node] = pending[part.node] + part if part.node in pending else part
        return rows, total

    def chunks(self, count: int, least_width: int = 1) -> Iterator[slice]:
        """Split rows to bound the memory. The first chunk shows how wide their patches grow."""
        numbers = _CPU_NUMBERS if self.region.box.centre.is_cpu else _GPU_NUMBERS
        start, width, self._widest = 0, max(node.shape.numel() for node in self.graph.nodes), 1
        while start < count:
            end = start + max(numbers // max(width, least_width), 1)
            yield slice(start, end)
            start, width = end, self._widest

    def _refine(self, node: Node) -> None:
        """Tighten the intervals that hold 0. Those found to be negative need no lower end."""
        if self.region.norm == "linf" and _is_first_layer(node):
            return
        box, count = self.boxes[node], len(self.region.box.centre)
        lower, upper = box.lower.reshape(count, -1), box.upper.reshape(count, -1)
        reference = self.reference[node].reshape(count, -1)
        width = node.shape[0] if len(node.shape) == 3 else node.shape.numel()  # of a first row
        for sign, ends in ((-1, upper), (1, lower)):
            owners, indices = pairs = ((lower < 0) & (upper > 0)).nonzero(as_tuple=True)
            found = ends.new_full(owners.shape, sign)
            for chunk in self.chunks(len(found), width):
                rows = neurons(node, owners[chunk], indices[chunk], found[chunk])
                found[chunk] = self.lowest(rows)
            ends[pairs] = sign * found.add_(reference[pairs], alpha=sign).maximum(
                sign * ends[pairs]
            )
        lower, upper = (channels_last(ends.view(box.centre.shape)) for ends in (lower, upper))
        self.boxes[node] = Box.between(lower, upper)


@torch.no_grad()
def boxes(graph: Graph, region: Region) -> dict[Node, Box]:
    """Return each node's box, which is within IBP's. Those of the ReLUs' inputs are refined."""
    return Relaxation(graph, region).boxes


def _is_first_layer(node: Node) -> bool:
    """Say whether at most one layer mixes the pixels on their way here, so that IBP is exact."""
    layers = 0
    while isinstance(node, Linear | Convolution | Scale | Reshape):
        layers, node = layers + isinstance(node, Linear | Convolution), node.inputs[0]
    return layers <= 1 and not node.inputs
