"""AT-PR's generator: the adversarial example that sits in the widest adversarial region."""

from typing import Literal

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.ascent import Ascent
from pacrobust_builtin.attacks.descent import Descent
from pacrobust_builtin.attacks.norms import require_norm
from pacrobust_builtin.attacks.objectives import log_odds
from pacrobust_builtin.attacks.problem import Problem, WorstCase

_PUBLISHED_RADIUS = 8 / 255
_PLAIN_STEPS = 10


@attrs.frozen(kw_only=True)
class Widest(pr.Attack):
    """Makes candidates by PGD, and keeps the one farthest from the decision boundary.

    The defaults follow the paper's text. The suite `pr-cifar10-code` has its authors' code.
    """

    candidates: int = pr.option(
        10, "PGD runs, each from its own random start.", at_least=1, at_most=10**6
    )
    steps: tuple[int, int] = pr.option(
        (7, 12), "Range from which each candidate draws its number of PGD steps.", at_least=1
    )
    scaled_step_size: tuple[float, float] = pr.option(
        (0.004, 0.01), "Range of a candidate's step size at ε = 8/255. It scales with ε.", above=0
    )
    radius_share: tuple[float, float] = pr.option(
        (1.0, 1.0),
        "Range of a candidate's radius, as a fraction of ε.",
        above=0,
        at_most=1,
        omit_if_default=True,
    )
    pgd_first: bool = pr.option(
        False, "The first candidate is plain PGD-10 at the full radius.", omit_if_default=True
    )
    descent_steps: int = pr.option(
        20,
        "Maximum steps of gradient descent from a candidate back to the decision boundary.",
        at_least=1,
    )
    scaled_descent_step: float | None = pr.option(
        None, "The descent's step size at ε = 8/255. Unset: the candidate's own.", above=0
    )
    descent_until: float = pr.option(
        0.0,
        "Stop the descent once at most this fraction of the batch is misclassified.",
        at_least=0,
        below=1,
        omit_if_default=True,
    )
    distance: Literal["l2", "linf"] = pr.option(
        "l2", "The norm that measures a candidate's distance to the decision boundary."
    )
    fallback: Literal["highest", "first"] = pr.option(
        "highest",
        "The candidate to keep if none is misclassified: that of highest loss, or the first.",
        omit_if_default=True,
    )

    def __attrs_post_init__(self) -> None:
        for name in ("steps", "scaled_step_size", "radius_share"):
            low, high = getattr(self, name)
            if low > high:
                raise pr.InputError(f"{name} is a range: write [{high:g}, {low:g}].")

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
        # Its step sizes are shares of ε that were chosen for dense steps, and far too short for L1.
        require_norm("widest", threat, "linf", "l2")
        problem = Problem(model, images, labels, threat, objective or log_odds(labels))
        rows = problem.all_rows()
        ascents = self._ascents(problem, generator)
        ends = []
        for ascent in ascents:
            start = [ascent.problem.threat.sample(images, generator)]
            if objective is None:
                points = ascent.worst_point(start, stop_early=False)
            else:
                points = ascent.last_point(start)
            ends.append(problem.evaluate(points, rows, differentiable=False))
        candidates = torch.stack([end.points for end in ends])
        wrong = torch.stack([end.wrong for end in ends])
        way = self._descent(problem, ascents).ends(candidates, wrong) - candidates
        order = {"l2": 2, "linf": torch.inf}[self.distance]
        widths = torch.linalg.vector_norm(way.flatten(2), order, dim=2)
        # An evaluation must return a misclassified point if it met one, even one of no width.
        if self.fallback == "first" and objective is not None:
            return candidates[widths.argmax(0), rows]
        widest = WorstCase(images)
        for end, width in zip(ends, widths, strict=True):
            otherwise = end.values if self.fallback == "highest" else torch.zeros_like(width)
            widest.offer(rows, end.points, torch.where(end.wrong, width, otherwise), end.wrong)
        return widest.points

    def _ascents(self, problem: Problem, generator: torch.Generator) -> list[Ascent]:
        drawn, threat = problem.images.new_empty(self.candidates), problem.threat
        sizes = drawn.uniform_(*self.scaled_step_size, generator=generator).tolist()
        counts = drawn.random_(self.steps[0], self.steps[1] + 1, generator=generator).tolist()
        shares = [self.radius_share[0]] * self.candidates
        if self.radius_share[0] < self.radius_share[1]:  # a needless draw would shift the stream
            shares = drawn.uniform_(*self.radius_share, generator=generator).tolist()
        ascents = [
            Ascent(
                attrs.evolve(problem, threat=attrs.evolve(threat, radius=share * threat.radius)),
                int(count),
                size * (threat.radius / _PUBLISHED_RADIUS),
            )
            for count, size, share in zip(counts, sizes, shares, strict=True)
        ]
        if self.pgd_first:
            ascents[0] = Ascent(problem, _PLAIN_STEPS, threat.radius / 4)
        return ascents

    def _descent(self, problem: Problem, ascents: list[Ascent]) -> Descent:
        common = (self.scaled_descent_step or 0) * (problem.threat.radius / _PUBLISHED_RADIUS)
        sizes = problem.images.new_tensor([common or ascent.step_size for ascent in ascents])
        return Descent(problem, self.descent_steps, sizes, self.descent_until)
