"""Projected gradient ascent with a fixed step, for training and for evaluation."""

from collections.abc import Sequence

import attrs
import torch
from torch import Tensor

import pacrobust as pr
from pacrobust_builtin.attacks.problem import Iterate, Problem, WorstCase

_CACHED_BATCH = 128  # on a CPU, larger batches only fall out of its caches


def default_step(threat: pr.Threat) -> float:
    """Return PGD's usual step size. In L1 the projection takes back more of each step."""
    return threat.radius / (2 if threat.norm == "l1" else 4)


@attrs.frozen(eq=False)
class Ascent:
    """PGD on a problem: a number of equal steps from each of several starts."""

    problem: Problem
    steps: int
    step_size: float

    def last_point(self, starts: Sequence[Tensor]) -> Tensor:
        """Return the last iterate; of several starts, the one that ends highest."""
        rows = self.problem.all_rows()
        if len(starts) == 1:
            return self._ascend(starts[0], rows)
        highest = WorstCase(self.problem.images)
        for start in starts:
            end = self.problem.evaluate(self._ascend(start, rows), rows, differentiable=False)
            highest.offer(rows, end.points, end.values, torch.zeros_like(end.wrong))
        return highest.points

    def worst_point(self, starts: Sequence[Tensor], *, stop_early: bool) -> Tensor:
        """Return the worst of all the iterates, the starts and the ends included."""
        if stop_early:
            return self._first_wrong_point(starts)
        worst, rows = WorstCase(self.problem.images), self.problem.all_rows()
        for points in starts:
            for left in range(self.steps, -1, -1):
                iterate = self.problem.evaluate(points, rows, differentiable=left > 0)
                worst.offer(rows, points, iterate.values, iterate.wrong)
                if left:
                    points = self._step(iterate)
        return worst.points

    def _ascend(self, points: Tensor, rows: Tensor) -> Tensor:
        for _ in range(self.steps):
            points = self._step(self.problem.evaluate(points, rows))
        return points

    def _step(self, iterate: Iterate) -> Tensor:
        return self.problem.step(iterate.points, iterate.rows, iterate.gradient(), self.step_size)

    def _first_wrong_point(self, starts: Sequence[Tensor]) -> Tensor:
        """Return the first misclassified iterate, or else the end that is highest."""
        if len(starts) == 1:
            return self._advance(starts[0], self.problem.all_rows())[0]
        worst = WorstCase(self.problem.images)
        for start in starts:
            if len(rows := worst.unbroken()):
                points, broken = self._advance(start, rows)
                end = self.problem.evaluate(points[rows], rows, differentiable=False)
                worst.offer(rows, end.points, end.values, end.wrong | broken[rows])
        return worst.points

    def _advance(self, start: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Move these rows until they are wrong or out of steps, and say which stopped early.

        A waiting row takes the place of each one that leaves, so the model's batch stays full.
        """
        points, broken = start.detach().clone(), start.new_zeros(len(start), dtype=torch.bool)
        room = _CACHED_BATCH if points.is_cpu else len(rows)
        waiting, active, taken = rows, rows[:0], rows[:0]
        while len(waiting) or len(active):
            joining, waiting = waiting[: room - len(active)], waiting[room - len(active) :]
            active = torch.cat([active, joining])
            taken = torch.cat([taken, torch.zeros_like(joining)]) + 1
            iterate = self.problem.evaluate(points.index_select(0, active), active)
            broken[active] = iterate.wrong
            if len(right := (~iterate.wrong).nonzero()[:, 0]):
                moved = self._step(iterate)
                points.index_copy_(0, active[right], moved.index_select(0, right))
            staying = right[taken[right] < self.steps]
            active, taken = active[staying], taken[staying]
        return points, broken
