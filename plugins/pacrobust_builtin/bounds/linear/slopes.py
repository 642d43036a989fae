"""Ascent on the slopes of the ReLUs' lower lines, for each margin by itself (Xu et al., 2021).

Tighter intervals can flip an adaptive slope and so loosen a margin. The best slopes never do that.
"""

import torch
from torch import Tensor

from pacrobust_builtin.bounds.linear.region import dot
from pacrobust_builtin.bounds.linear.relaxation import Lines, Relaxation
from pacrobust_builtin.bounds.linear.rows import Rows

_FIRST_STEP = 0.5


class _FreeLines:
    """A ReLU's lines for each row. Where it is unstable, any lower slope in [0, 1] is sound."""

    def __init__(self, lines: Lines, reference: Tensor, rows: Rows) -> None:
        self.adaptive, self.extra = rows.pick(lines.slope), rows.pick(lines.extra)
        self.gap, self.reference = rows.pick(lines.gap), rows.pick(reference)
        self.moved = torch.zeros_like(self.adaptive)

    def before(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """Return the coefficients and the constants of lower bounds in the ReLU's input."""
        self.positive, negative = rows.values.clamp(min=0), rows.values.clamp(max=0)
        change = self.moved * self.positive
        values = change.addcmul(self.adaptive, rows.values).addcmul_(self.extra, negative)
        return values, dot(change, self.reference) + dot(negative, self.gap)

    def ascend(self, features: Tensor, size: float) -> Tensor:
        """Pass the minimiser along the lines that `before` chose, and step along the gradient.

        The gradient in a lower slope has the sign of the ReLU's input there.
        """
        is_below = self.positive.sign()
        above = self.gap.addcmul(self.extra, features - self.reference)
        output = above.lerp_(self.moved * features, is_below).addcmul_(self.adaptive, features)
        signs = is_below.mul_(features).mul_(self.extra.abs()).sign_()
        self.moved.add_(signs, alpha=size).add_(self.adaptive).clamp_(0, 1).sub_(self.adaptive)
        return output


def optimised(relaxed: Relaxation, rows: Rows, steps: int, enough: Tensor) -> Tensor:
    """Return the best of `relaxed.lowest(rows)` over the steps, or stop once all pass `enough`."""
    first, *inner, _ = relaxed.graph.nodes
    free = {
        node: _FreeLines(lines, relaxed.reference[node.inputs[0]], rows)
        for node, lines in relaxed.lines.items()
    }
    best = torch.full_like(enough, -torch.inf)
    for done in range(steps + 1):
        pixels, constants = relaxed.back(rows, free)
        best = best.maximum(constants + relaxed.region.lowest(pixels))
        if done == steps or (best > enough).all():
            break
        values, size = {first: relaxed.region.minimiser(pixels)}, _FIRST_STEP / (done + 1)
        for node in inner:
            given = [values[each] for each in node.inputs]
            values[node] = free[node].ascend(given[0], size) if node in free else node(*given)
    return best
