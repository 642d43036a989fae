"""What the parts of the ensemble share: the budget, and how near each image is to falling."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pacrobust_builtin.attacks import objectives
from pacrobust_builtin.attacks.problem import Iterate, Problem, WorstCase


class Ledger:
    """Sees every forward pass on one batch.

    Attributes:
        problem: The batch, with the margin as its objective.
        passes: The forward passes that are left, over all images.
        worst: Each image's worst point.
        finder: The index of the part that first broke it, or else found that point.
        targets: Each image's likeliest wrong classes, in columns.
    """

    def __init__(self, problem: Problem, passes: int, targets: int) -> None:
        clean = problem.evaluate(problem.images, problem.all_rows(), differentiable=False)
        self.problem, self.passes = problem, (passes - 1) * len(problem.images)
        self.worst = WorstCase(problem.images)
        self.worst.offer(clean.rows, clean.points, clean.values, clean.wrong)
        self.finder = torch.zeros_like(problem.labels)
        self.targets = objectives.rivals(clean.logits, problem.labels, targets)
        self._clean = self._leads(clean)
        self._reached = self._clean.clone()

    def follow(self, part: int, iterates: Iterable[Iterate]) -> None:
        """Record a part's passes until it ends, or the next one might exceed the budget."""
        if self.spent:
            return
        for iterate in iterates:
            rows, worst = iterate.rows, self.worst
            self.passes -= len(rows)
            values = self.problem.objective(iterate.logits, rows)
            news = ~worst.broken[rows] & (iterate.wrong | (values > worst.values[rows]))
            self.finder[rows] = self.finder[rows].masked_fill(news, part)
            if len(found := (iterate.wrong | news).nonzero()[:, 0]):
                worst.offer(rows[found], iterate.points[found], values[found], iterate.wrong[found])
            self._reached[rows] = torch.fmax(self._reached[rows], self._leads(iterate))
            if self.spent:
                return

    @property
    def spent(self) -> bool:
        """Whether the budget is too small for one more pass over the batch."""
        return self.passes < len(self.problem.images)

    def gaps(self) -> Tensor:
        """Return the lead that each target still lacks, over the lead that attacks have gained.

        A linear model would fall at 1 + gap times the radius. It is infinite for a broken image.
        """
        gaps = self._reached.neg() / (self._reached - self._clean)
        return gaps.nan_to_num(nan=torch.inf, posinf=torch.inf).masked_fill(
            self.worst.broken[:, None], torch.inf
        )

    def _leads(self, iterate: Iterate) -> Tensor:
        logits = objectives.as_logits(iterate.logits)
        own = logits.gather(1, self.problem.labels[iterate.rows, None])
        return logits.gather(1, self.targets[iterate.rows]) - own
