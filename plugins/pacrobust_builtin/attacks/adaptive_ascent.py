"""One run of Auto-PGD: Algorithm 1 of Croce and Hein (2020), each example with its own step."""

import itertools
from collections.abc import Iterator
from typing import Self

import attrs
import torch
from torch import Tensor

from pacrobust_builtin.attacks.problem import Iterate, Problem, choose, per_example
from pacrobust_builtin.attacks.sparse_ascent import sparse_ascent

_NEW_STEP = 0.75  # α; the rest of a move is momentum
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
    problem: Problem, start: Tensor, rows: Tensor, steps: int, *, stop_early: bool
) -> Iterator[Iterate]:
    """Yield the start and every iterate. With `stop_early`, misclassified examples leave."""
    ascent = sparse_ascent if problem.threat.norm == "l1" else _dense_ascent
    return ascent(problem, start, rows, steps, stop_early=stop_early)


def _dense_ascent(
    problem: Problem, start: Tensor, rows: Tensor, steps: int, *, stop_early: bool
) -> Iterator[Iterate]:
    reviews = checkpoints(steps)
    state = None
    points = start
    for step in range(steps + 1):
        iterate = problem.evaluate(points, rows, differentiable=step < steps)
        yield iterate
        if step == steps or (stop_early and iterate.wrong.all()):
            return
        if state is None:
            state = _ApgdState.starting(iterate, 2 * problem.threat.radius)
        else:
            state.arrive(iterate)
        if stop_early and iterate.wrong.any():
            state = state.select((~iterate.wrong).nonzero()[:, 0])
        if step in reviews:
            state.review(reviews[step])
        points, rows = state.move(problem, _NEW_STEP if step else 1.0), state.rows


@attrs.define(kw_only=True, eq=False)
class _ApgdState:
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
    def starting(cls, iterate: Iterate, step_size: float) -> Self:
        gradient = iterate.gradient()
        return cls(
            rows=iterate.rows,
            points=iterate.points,
            previous=iterate.points,
            gradient=gradient,
            values=iterate.values,
            best_points=iterate.points,
            best_gradient=gradient,
            best_values=iterate.values,
            step_size=iterate.points.new_full(iterate.rows.shape, step_size),
            rises=torch.zeros_like(iterate.rows),
            excused=torch.ones_like(iterate.wrong),
        )

    def select(self, positions: Tensor) -> Self:
        fields = attrs.asdict(self, recurse=False)
        return type(self)(**{name: x.index_select(0, positions) for name, x in fields.items()})

    def move(self, problem: Problem, weight: float) -> Tensor:
        size = per_example(self.step_size, self.points)
        stepped = problem.step(self.points, self.rows, self.gradient, size)
        moved = self.points.mul(2).sub_(self.previous).lerp_(stepped, weight)
        return problem.threat.project(moved, problem.centres(self.rows))

    def arrive(self, iterate: Iterate) -> None:
        self.rises = self.rises + (iterate.values > self.values)
        self.previous, self.points = self.points, iterate.points
        self.values, self.gradient = iterate.values, iterate.gradient()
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
