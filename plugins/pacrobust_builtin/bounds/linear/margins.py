"""CROWN's bounds on the differences of logits."""

import torch
from torch import Tensor

from pacrobust_builtin.bounds import intervals
from pacrobust_builtin.bounds.graph import Graph
from pacrobust_builtin.bounds.intervals import MarginBounds
from pacrobust_builtin.bounds.linear.region import Region
from pacrobust_builtin.bounds.linear.relaxation import Relaxation
from pacrobust_builtin.bounds.linear.rows import Rows
from pacrobust_builtin.bounds.linear.slopes import optimised

_NEURONS = 2**22  # of all the images whose bounds are held at once


@torch.no_grad()
def margins(
    graph: Graph, region: Region, labels: Tensor, *, steps: int = 0, every: bool = False
) -> MarginBounds:
    """Bound the margins over a region, never more loosely than IBP.

    Args:
        graph: The network.
        region: The images that the threat allows.
        labels: Their classes.
        steps: Steps of ascent on the slopes. With 0 they are CROWN's adaptive ones.
        every: Go on with margins that are proved positive, too.
    """
    bounds = intervals.margins(graph, region.box, labels)
    images = _wanted(bounds, labels, every).any(1).nonzero()[:, 0]
    size = max(_NEURONS // sum(node.shape.numel() for node in graph.nodes), 1)
    for start in range(0, len(images), size):
        part = images[start : start + size]
        relaxed = Relaxation(graph, region[part])
        known = intervals.margins_from(graph.nodes[-1], relaxed.boxes, labels[part])
        for count in [steps] if every else sorted({0, steps}):
            known = _tightened(relaxed, known, labels[part], count, every)
        bounds.lower[part], bounds.slack[part] = known.lower, known.slack
    return bounds


def _tightened(
    relaxed: Relaxation, known: MarginBounds, labels: Tensor, steps: int, every: bool
) -> MarginBounds:
    last = relaxed.graph.nodes[-1]
    logits = relaxed.reference[last]
    slack = intervals.rounding_slack(logits, labels)
    owners, rivals = _wanted(known, labels, every).nonzero(as_tuple=True)
    units = torch.eye(logits.shape[1], dtype=logits.dtype, device=logits.device)
    found = logits[owners, labels[owners]] - logits[owners, rivals]
    enough = (slack[owners, rivals] - found) + (torch.inf if every else 0)
    held = sum(node.shape.numel() for node in relaxed.lines) if steps else 0
    for chunk in relaxed.chunks(len(found), held):
        rows = Rows(last, units[labels[owners[chunk]]] - units[rivals[chunk]], owners[chunk])
        found[chunk] += (
            optimised(relaxed, rows, steps, enough[chunk]) if held else relaxed.lowest(rows)
        )
    # IBP's slack explodes with its boxes, so only the bounds that it proved pay for it.
    excess = (known.slack - slack).clamp_(min=0)
    lower = known.lower - known.lower.clamp(min=0).minimum(excess)
    lower[owners, rivals] = lower[owners, rivals].maximum(found)
    return MarginBounds(lower, slack)


def _wanted(bounds: MarginBounds, labels: Tensor, every: bool) -> Tensor:
    if not every:
        return bounds.open_classes(labels)
    return labels[:, None] != torch.arange(bounds.lower.shape[1], device=labels.device)
