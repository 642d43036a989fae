"""CROWN's bounds on the differences of logits."""

import torch
from torch import Tensor

from pacrobust_builtin.bounds import intervals
from pacrobust_builtin.bounds.graph import Graph
from pacrobust_builtin.bounds.intervals import ROUNDING, Margins
from pacrobust_builtin.bounds.linear.region import Region
from pacrobust_builtin.bounds.linear.relaxation import Relaxation
from pacrobust_builtin.bounds.linear.rows import Rows

_NEURONS = 2**22  # of all the images whose bounds are held at once


@torch.no_grad()
def margins(graph: Graph, region: Region, labels: Tensor, *, every: bool = False) -> Margins:
    """Bound the margins over a region, never more loosely than IBP.

    Work on a margin ends once it is proved positive, unless `every` one is asked for.
    """
    bounds = intervals.margins(graph, region.box, labels)
    wanted = _wanted(bounds, labels, every)
    images = wanted.any(1).nonzero()[:, 0]
    size = max(_NEURONS // sum(node.shape.numel() for node in graph.nodes), 1)
    for start in range(0, len(images), size):
        part = images[start : start + size]
        known = Margins(bounds.lower[part], bounds.slack[part])
        better = _tightened(Relaxation(graph, region[part]), known, labels[part], every)
        bounds.lower[part], bounds.slack[part] = better.lower, better.slack
    return bounds


def _tightened(relaxed: Relaxation, known: Margins, labels: Tensor, every: bool) -> Margins:
    last = relaxed.graph.nodes[-1]
    known = _best(known, intervals.margins_from(last, relaxed.boxes, labels))
    logits = relaxed.reference[last]
    owners, rivals = _wanted(known, labels, every).nonzero(as_tuple=True)
    units = torch.eye(logits.shape[1], dtype=logits.dtype, device=logits.device)
    found = logits[owners, labels[owners]] - logits[owners, rivals]
    for chunk in relaxed.chunks(len(found)):
        differences = units[labels[owners[chunk]]] - units[rivals[chunk]]
        found[chunk] += relaxed.lowest(Rows(last, differences, owners[chunk]))
    lower = torch.full_like(logits, -torch.inf).index_put_((owners, rivals), found)
    return _best(known, Margins(lower, ROUNDING * logits.abs().amax(1)))


def _wanted(bounds: Margins, labels: Tensor, every: bool) -> Tensor:
    if not every:
        return bounds.open_classes(labels)
    return labels[:, None] != torch.arange(bounds.lower.shape[1], device=labels.device)


def _best(first: Margins, second: Margins) -> Margins:
    """Keep the higher bounds, and the slack of the positive ones: IBP's explodes with its boxes."""
    is_higher = second.lower > first.lower
    lower = torch.where(is_higher, second.lower, first.lower)
    slacks = torch.where(is_higher, second.slack[:, None], first.slack[:, None])
    return Margins(lower, slacks.where(lower > 0, second.slack[:, None]).amax(1))
