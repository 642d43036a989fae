"""One run of Auto-PGD: Algorithm 1 of Croce and Hein (2020), each example with its own step."""

import itertools
from collections.abc import Iterator
from typing import Self

import attrs
import torch
from torch import Tensor

from pacrobust_builtin.attacks.landscape import Landscape, Visit, choose, each

_NEW_STEP = 0.75  # α; the rest of a move repeats the move before
_RISING = 0.75  # ρ, the share of steps that must raise the objective


def checkpoints(steps: int) -> dict[int, int]:
    """Map each step that ends with a review of the step size to the steps since the last."""
    marks = [0]
    percent = gap = 22
    while (mark := -(-percent * steps // 100)) < steps:
        if mark > marks[-1]:
            marks.append(mark)
        gap = max(gap - 3, 6)
        percent += gap
    return {mark: mark - before for before, mark in itertools.pairwise(marks)}


def adaptive_ascent(
    landscape: Landscape, start: Tensor, rows: Tensor, steps: int, *, stop_early: bool
) -> Iterator[Visit]:
    """Yield the start and every iterate. With `stop_early`, misclassified examples leave."""
    reviews = checkpoints(steps)
    climbers = None
    points = start
    for step in range(steps + 1):
        visit = landscape.visit(points, rows, differentiable=step < steps)
        yield visit
        if step == steps or (stop_early and visit.wrong.all()):
            return
        if climbers is None:
            climbers = _Climbers.starting(visit, 2 * landscape.threat.radius)
        else:
            climbers.arrive(visit)
        if stop_early and visit.wrong.any():
            climbers = climbers.select((~visit.wrong).nonzero()[:, 0])
        if step in reviews:
            climbers.review(reviews[step])
        points, rows = climbers.move(landscape, _NEW_STEP if step else 1.0), climbers.rows


@attrs.define(kw_only=True, eq=False)
class _Climbers:
    """The state of the examples that are still searching; each field has a row for each."""

    rows: Tensor
    points: Tensor
    previous: Tensor
    gradient: Tensor
    values: Tensor
    best_points: Tensor
    best_gradient: Tensor
    best_values: Tensor
    step_size: Tensor
    rises: Tensor  # steps since the last review that raised the objective
    excused: Tensor  # the last review halved the step, or a new best has been found since

    @classmethod
    def starting(cls, visit: Visit, step_size: float) -> Self:
        gradient = visit.gradient()
        return cls(
            rows=visit.rows,
            points=visit.points,
            previous=visit.points,
            gradient=gradient,
            values=visit.values,
            best_points=visit.points,
            best_gradient=gradient,
            best_values=visit.values,
            step_size=visit.points.new_full(visit.rows.shape, step_size),
            rises=torch.zeros_like(visit.rows),
            excused=torch.ones_like(visit.wrong),
        )

    def select(self, positions: Tensor) -> Self:
        fields = attrs.asdict(self, recurse=False)
        return type(self)(**{name: x.index_select(0, positions) for name, x in fields.items()})

    def move(self, landscape: Landscape, weight: float) -> Tensor:
        size = each(self.step_size, self.points)
        stepped = landscape.step(self.points, self.rows, self.gradient, size)
        moved = self.points.mul(2).sub_(self.previous).lerp_(stepped, weight)
        return landscape.threat.project(moved, landscape.centres(self.rows))

    def arrive(self, visit: Visit) -> None:
        self.rises = self.rises + (visit.values > self.values)
        self.previous, self.points = self.points, visit.points
        self.values, self.gradient = visit.values, visit.gradient()
        improved = self.values > self.best_values
        self.best_points = choose(improved, self.points, self.best_points)
        self.best_gradient = choose(improved, self.gradient, self.best_gradient)
        self.best_values = torch.where(improved, self.values, self.best_values)
        self.excused = self.excused | improved

    def review(self, steps: int) -> None:
        """Halve the step of those that oscillate or stall, and return them to their best point."""
        halve = (self.rises < _RISING * steps) | ~self.excused
        self.step_size = torch.where(halve, self.step_size / 2, self.step_size)
        self.points = choose(halve, self.best_points, self.points)
        self.gradient = choose(halve, self.best_gradient, self.gradient)
        self.rises = torch.zeros_like(self.rises)
        self.excused = halve
