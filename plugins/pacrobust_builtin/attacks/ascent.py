"""Projected gradient ascent with a fixed step, for training and for evaluation."""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor

from pacrobust_builtin.attacks.landscape import Landscape, WorstCase


@attrs.frozen(eq=False)
class Ascent:
    """A number of equal steps up a landscape, from each of several starts."""

    landscape: Landscape
    steps: int
    step_size: float

    def last_point(self, starts: Sequence[Tensor]) -> Tensor:
        """Return the last iterate; of several starts, the one that ends highest."""
        rows = self.landscape.all_rows()
        if len(starts) == 1:
            return self._climb(starts[0], rows)
        highest = WorstCase(self.landscape.images)
        for start in starts:
            end = self.landscape.visit(self._climb(start, rows), rows, differentiable=False)
            highest.offer(rows, end.points, end.values, torch.zeros_like(end.wrong))
        return highest.points

    def worst_point(self, starts: Sequence[Tensor], *, stop_early: bool) -> Tensor:
        """Return the worst of all the iterates, the starts and the ends included."""
        worst = WorstCase(self.landscape.images)
        for start in starts:
            rows = worst.unbroken() if stop_early else self.landscape.all_rows()
            if len(rows):
                self._search(start[rows], rows, worst, stop_early)
        return worst.points

    def _climb(self, points: Tensor, rows: Tensor) -> Tensor:
        for _ in range(self.steps):
            gradient = self.landscape.visit(points, rows).gradient()
            points = self.landscape.step(points, rows, gradient, self.step_size)
        return points

    def _search(self, points: Tensor, rows: Tensor, worst: WorstCase, stop_early: bool) -> None:
        for left in range(self.steps, -1, -1):
            visit = self.landscape.visit(points, rows, differentiable=left > 0)
            if stop_early and left:
                worst.offer_wrong(visit)
            else:
                worst.offer(rows, points, visit.values, visit.wrong)
            if left == 0 or (stop_early and visit.wrong.all()):
                return
            points = self.landscape.step(points, rows, visit.gradient(), self.step_size)
            if stop_early and len(kept := (~visit.wrong).nonzero()[:, 0]) < len(rows):
                points, rows = points.index_select(0, kept), rows[kept]
