"""The order of the search on one batch, and which images get how many steps."""

import torch
from torch import Tensor

from pacrobust.core.norms import L1
from pacrobust.evaluation.distances.blending import blend
from pacrobust.evaluation.distances.classes import nearest_rivals
from pacrobust.evaluation.distances.descent import descend, linear_start
from pacrobust.evaluation.distances.nearest import Nearest

_FIRST_STEPS = 6
_TRIAL_STEPS = 12
_LONG_STEPS = (60, 30)  # for the best target, and the second best
_TARGETS = 5
_WIDENING, _L1_WIDENING = 1.5, 6.0
_WORTH_A_TRIAL = 3.0  # times the nearest class's linear distance
_WORTH_A_LONG_RUN = 1.25  # times the distance so far
_THOROUGH = 4  # images that get the long search, for each that lies beyond the radius
_MISLEADING = 10.0  # times the distance that the gradient promised


def search(nearest: Nearest, radius: float, anchors: Tensor, generator: torch.Generator) -> Tensor:
    """Lower the distances as far as the budget allows, and say where gradients failed.

    Like an attack at `radius`, it spends little on a batch that is broken well within it.
    """
    rows = nearest.all_rows()
    classes, linear = nearest_rivals(nearest, generator)
    start = linear_start(nearest, rows, classes[:, 0])
    flat = start.flatten(1).eq(0).all(1) & linear[:, 0].isinf()
    descend(nearest, rows, classes[:, 0], start, steps=0)  # exact for a linear model
    shift, _ = descend(nearest, rows, classes[:, 0], start, _FIRST_STEPS)
    count = min(len(rows), _THOROUGH * int((nearest.distances > radius).sum()))
    if count:
        rows = nearest.distances.topk(count).indices.sort().values
        _search_thoroughly(nearest, rows, classes[rows, :_TARGETS], linear[rows], shift[rows])
    failed = flat | (nearest.distances > _MISLEADING * linear[:, 0])
    rows, targets, shift = blend(nearest, anchors)
    if len(rows):
        failed[rows] = True
        descend(nearest, rows, targets, shift, _LONG_STEPS[0])
    return failed


def _search_thoroughly(
    nearest: Nearest, rows: Tensor, classes: Tensor, linear: Tensor, first: Tensor
) -> None:
    """Try several targets briefly, and go on with the most promising."""
    widening = _L1_WIDENING if isinstance(nearest.norm, L1) else _WIDENING
    shifts = first.new_zeros(classes.shape[1], *first.shape)
    estimates = first.new_full(classes.shape, torch.inf)
    for column, targets in enumerate(classes.unbind(1)):
        worth = (linear[:, column] <= _WORTH_A_TRIAL * linear[:, 0]) | (column < 2)
        if len(some := worth.nonzero()[:, 0]):
            task = nearest, rows[some], targets[some]
            start = linear_start(*task) if column else first
            found = descend(*task, start, _TRIAL_STEPS, widening / 2)
            shifts[column, some], estimates[some, column] = found
    estimates, order = estimates.sort(dim=1, stable=True)
    for rank, steps in enumerate(_LONG_STEPS[: classes.shape[1]]):
        worth = (estimates[:, rank] < _WORTH_A_LONG_RUN * nearest.distances[rows]) | (rank == 0)
        if len(some := worth.nonzero()[:, 0]):
            columns = order[some, rank]
            task, start = (nearest, rows[some], classes[some, columns]), shifts[columns, some]
            start, _ = descend(*task, start, steps, widening)
            descend(*task, start, steps // 2, widening / 6)
