"""The Square attack (Andriushchenko et al., 2020): random search that needs no gradient."""

import bisect
import math
from collections.abc import Iterator
from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks import objectives
from pacrobust_builtin.attacks.problem import Iterate, Problem, WorstCase, choose

_FIRST_SHARE = 0.8  # p, the share of an image that a square covers
_HALVINGS = (5, 20, 60, 150, 300, 600, 1200, 2400, 4000)  # the queries after which p is halved
_MOVE = 1.5  # outside L∞, a move's norm is this times ε·√p


@attrs.frozen(kw_only=True)
class Square(pr.Attack):
    """Changes one random square at a time, and keeps the change if the margin rises."""

    supports_l1: ClassVar[bool] = True

    queries: int = pr.option(5000, "Forward passes for each image.", at_least=1)

    def perturb(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
        objective: pr.Objective | None = None,
        stop_early: bool = False,
    ) -> Tensor:
        problem = Problem(model, images, labels, threat, objective or objectives.lead(labels))
        search, worst = SquareSearch.from_stripes(problem, generator), WorstCase(images)
        evaluating = objective is None or stop_early
        for iterate in search.advance(problem.all_rows(), self.queries, stop_early=stop_early):
            if stop_early:
                worst.offer_wrong(iterate)
            else:
                worst.offer(
                    iterate.rows, iterate.points, iterate.values, iterate.wrong & evaluating
                )
        return choose(worst.broken, worst.points, search.points)


@attrs.define(eq=False)
class SquareSearch:
    """A search that can be continued on any of its rows.

    Attributes:
        problem: What it maximises.
        generator: Draws the squares.
        points: Each row's best point so far.
        values: Their objective; −∞ before a row's first query.
        queries: The queries made so far, which set the size of the squares.
    """

    problem: Problem
    generator: torch.Generator
    points: Tensor
    values: Tensor
    queries: int = 0

    @classmethod
    def from_stripes(cls, problem: Problem, generator: torch.Generator) -> "SquareSearch":
        """Start from vertical stripes of the full radius."""
        images, threat = problem.images, problem.threat
        stripes = _signs(images[:, :, :1], generator).expand_as(images)
        shift = stripes * (threat.radius / threat.size(stripes[:1]))
        unseen = images.new_full((len(images),), -torch.inf)
        return cls(problem, generator, threat.project(images + shift, images), unseen)

    def advance(self, rows: Tensor, queries: int, *, stop_early: bool) -> Iterator[Iterate]:
        """Yield each query. With `stop_early`, misclassified examples leave."""
        points, values, centres = self.points[rows], self.values[rows], self.problem.images[rows]
        places = torch.rand(queries, 2, generator=self.generator, device=points.device).tolist()
        try:
            for place in places:
                tried = self._moved(points, centres, place) if self.queries else points
                iterate = self.problem.evaluate(tried, rows, differentiable=False)
                self.queries += 1
                # Taking a tie lets the search cross a plateau.
                better = iterate.values >= values
                points = choose(better, tried, points)
                values = torch.where(better, iterate.values.to(values.dtype), values)
                yield iterate
                if stop_early and iterate.wrong.any():
                    left = (~iterate.wrong).nonzero()[:, 0]
                    rows, points, values, centres = (
                        x[left] for x in (rows, points, values, centres)
                    )
                    if not len(rows):
                        return
        finally:
            self.points[rows], self.values[rows] = points, values

    def _moved(self, points: Tensor, centres: Tensor, place: list[float]) -> Tensor:
        threat, (height, width) = self.problem.threat, points.shape[2:]
        share = _FIRST_SHARE / 2 ** bisect.bisect(_HALVINGS, self.queries)
        side = max(1, min(round(math.sqrt(share * height * width)), height, width))
        top, left = int(place[0] * (height - side + 1)), int(place[1] * (width - side + 1))
        window = (..., slice(top, top + side), slice(left, left + side))
        moved, signs = points.clone(), _signs(points[:, :, :1, :1], self.generator)
        if threat.norm == "linf":
            new, other = (
                (centres[window] + s * threat.radius).clamp_(0, 1) for s in (signs, -signs)
            )
            moved[window] = choose((new == points[window]).flatten(1).all(1), other, new)
            return moved
        patch = signs.expand_as(moved[window])
        moved[window] += patch * (_MOVE * math.sqrt(share) * threat.radius / threat.size(patch[:1]))
        return threat.project(moved, centres)


def _signs(like: Tensor, generator: torch.Generator) -> Tensor:
    return like.new_empty(like.shape).bernoulli_(0.5, generator=generator).mul_(2).sub_(1)
