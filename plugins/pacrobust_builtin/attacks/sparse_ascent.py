"""One run of l1-APGD (Croce and Hein, 2021): each example adapts its step and its sparsity."""

from collections.abc import Iterator
from typing import Self

import attrs
import torch
from torch import Tensor

from pacrobust_builtin.attacks.problem import Iterate, Problem, choose

_WIDENINGS = (3, 2)  # the first phases search balls this many times as large
_PHASE = 0.3  # the share of the steps that each of those takes
_FEWEST_TO_WIDEN = 10
_REVIEWS = 25  # in a run, unless it has fewer steps
_DENSEST = 0.2  # the largest share of pixels that a step moves
_DENSEST_IF_SHORT, _SHORT = 0.05, 50  # a run of fewer steps has no time to become sparse
_NARROWING = 1.5  # a step moves this many times fewer pixels than the best point has changed
_SPARSER = 0.95  # a best point that keeps less of its support earns the full step again
_DECAY = 1.5
_SMALLEST = 0.1  # of the radius


def sparse_ascent(
    problem: Problem, start: Tensor, rows: Tensor, steps: int, *, stop_early: bool
) -> Iterator[Iterate]:
    """Yield the start and every iterate. With `stop_early`, misclassified examples leave.

    A run begins in larger balls, where it finds better pixels to change. For each pass there it
    yields the start again, so that callers count every pass and see no point outside the ball.
    """
    first = problem.evaluate(start, rows, differentiable=steps > 0)
    yield first
    if not steps or (stop_early and first.wrong.all()):
        return
    state = _SparseState.starting(first, problem)
    if stop_early:
        state = state.without(first.wrong)
    densest = _DENSEST_IF_SHORT if steps < _SHORT else _DENSEST
    for number, (widening, length) in enumerate(_phases(steps)):
        ball = attrs.evolve(problem.threat, radius=widening * problem.threat.radius)
        phase = attrs.evolve(problem, threat=ball)
        for step in range(1, length + 1):
            entering, last = number > 0 and step == 1, widening == 1 and step == length
            points = state.best_within(phase) if entering else state.moved(phase, densest)
            iterate = phase.evaluate(points, state.rows, differentiable=not last)
            yield iterate if widening == 1 else first
            leaving = stop_early and widening == 1
            if last or (leaving and iterate.wrong.all()):
                return
            state = _SparseState.starting(iterate, phase) if entering else state.arrived(iterate)
            if leaving and iterate.wrong.any():
                state = state.without(iterate.wrong)
            if not entering and step % max(1, steps // _REVIEWS) == 0:
                state = state.reviewed(phase)


def _phases(steps: int) -> list[tuple[int, int]]:
    """Return each phase's multiple of the radius and its number of steps."""
    if steps < _FEWEST_TO_WIDEN:
        return [(1, steps)]
    length = int(_PHASE * steps)
    return [*((each, length) for each in _WIDENINGS), (1, steps - len(_WIDENINGS) * length)]


@attrs.frozen(kw_only=True, eq=False)
class _SparseState:
    """The state of the examples that are still searching; each field has a row for each."""

    rows: Tensor
    points: Tensor
    gradient: Tensor
    best_points: Tensor
    best_gradient: Tensor
    best_values: Tensor
    step_share: Tensor  # the step size, as a share of the radius
    support: Tensor  # how many pixels the best point had changed at the last review

    @classmethod
    def starting(cls, iterate: Iterate, problem: Problem) -> Self:
        gradient = iterate.gradient()
        return cls(
            rows=iterate.rows,
            points=iterate.points,
            gradient=gradient,
            best_points=iterate.points,
            best_gradient=gradient,
            best_values=iterate.values,
            step_share=iterate.points.new_ones(len(iterate.rows)),
            support=_support(iterate.points, problem.centres(iterate.rows)),
        )

    def without(self, leaving: Tensor) -> Self:
        fields, positions = attrs.asdict(self, recurse=False), (~leaving).nonzero()[:, 0]
        return type(self)(**{name: x.index_select(0, positions) for name, x in fields.items()})

    def best_within(self, problem: Problem) -> Tensor:
        return problem.threat.project(self.best_points, problem.centres(self.rows))

    def moved(self, problem: Problem, densest: float) -> Tensor:
        """Share the step equally among the steepest pixels that are free to move."""
        points, gradient = self.points.flatten(1), self.gradient.flatten(1).nan_to_num(nan=0.0)
        gradient.masked_fill_(torch.where(gradient > 0, points >= 1, points <= 0), 0)
        most = 1 + int(max(densest * points.shape[1], problem.threat.radius))
        steepest = gradient.abs().topk(min(most, points.shape[1])).indices
        ranks = torch.arange(steepest.shape[1], device=points.device)
        signs = gradient.gather(1, steepest).sign_() * (ranks < self.support[:, None] / _NARROWING)
        sizes = problem.threat.radius * self.step_share / signs.abs().sum(1).clamp(min=1)
        moved = points + torch.zeros_like(points).scatter_(1, steepest, signs * sizes[:, None])
        return problem.threat.project(moved.view(self.points.shape), problem.centres(self.rows))

    def arrived(self, iterate: Iterate) -> Self:
        gradient, improved = iterate.gradient(), iterate.values > self.best_values
        return attrs.evolve(
            self,
            points=iterate.points,
            gradient=gradient,
            best_points=choose(improved, iterate.points, self.best_points),
            best_gradient=choose(improved, gradient, self.best_gradient),
            best_values=torch.where(improved, iterate.values, self.best_values),
        )

    def reviewed(self, problem: Problem) -> Self:
        """Shrink the step; but where the best point has become sparser, restart from it."""
        support = _support(self.best_points, problem.centres(self.rows))
        sparser = support < _SPARSER * self.support
        return attrs.evolve(
            self,
            points=choose(sparser, self.best_points, self.points),
            gradient=choose(sparser, self.best_gradient, self.gradient),
            step_share=torch.where(sparser, 1, (self.step_share / _DECAY).clamp(min=_SMALLEST)),
            support=support,
        )


def _support(points: Tensor, images: Tensor) -> Tensor:
    """Count the pixels that have changed. An image itself counts as dense, like a random start."""
    changed = (points != images).flatten(1).sum(1)
    return torch.where(changed > 0, changed, images.shape[1:].numel())
