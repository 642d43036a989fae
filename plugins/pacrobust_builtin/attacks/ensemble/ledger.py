"""What the parts of the ensemble share: the budget, and how near each image is to falling."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pacrobust_builtin.attacks import objectives
from pacrobust_builtin.attacks.problem import Iterate, Problem


class Ledger:
    """Sees every forward pass on one batch.

    Attributes:
        problem: The batch, with the margin as its objective.
        passes: The forward passes that are left, over all images.
        broken: Which images have a misclassified point.
        points: The first such point of each; else the image.
        finder: The index of the part that found it.
        targets: Each image's likeliest wrong classes, in columns.
        clean: Each target's lead over the true class, at the image.
        reached: Each target's highest lead so far.
    """

    def __init__(self, problem: Problem, passes: int, targets: int, least_batch: int = 1) -> None:
        clean = problem.evaluate(problem.images, problem.all_rows(), differentiable=False)
        self.problem, self._least_batch = problem, least_batch
        self.passes = passes - len(problem.images)
        self.broken, self.points = clean.wrong, problem.images.detach().clone()
        self.finder = torch.zeros_like(problem.labels)
        self.targets = objectives.rivals(clean.logits, problem.labels, targets)
        self.clean = self._leads(clean, clean.rows)
        self.reached = self.clean.clone()

    def pay(self, rows: Tensor, times: int = 1) -> bool:
        """Take these rows' passes from the budget, if it has them."""
        cost = times * max(len(rows), self._least_batch)
        if enough := cost <= self.passes:
            self.passes -= cost
        return enough

    def follow(self, part: int, iterates: Iterable[Iterate], owners: Tensor | None = None) -> None:
        """Record a part's passes in the ball, while the budget has one more for the whole batch.

        `owners` gives the image of each row, where the part has several rows for an image.
        """
        batch = len(self.broken)
        for iterate in iterates if self.passes >= batch else ():
            rows = iterate.rows if owners is None else owners[iterate.rows]
            self.pay(rows)
            leads = self._leads(iterate, rows).nan_to_num(-torch.inf)
            self.reached.scatter_reduce_(0, rows[:, None].expand_as(leads), leads, "amax")
            if len(places := (iterate.wrong & ~self.broken[rows]).nonzero()[:, 0]):
                self._keep(part, rows[places], iterate.points[places])
            if self.passes < batch:
                return

    def flat(self) -> Tensor:
        """Say for each image whether it lies on a plateau: no pass has raised any lead."""
        return (self.reached == self.clean).all(1)

    def gaps(self) -> Tensor:
        """Return the lead that each target still lacks, over the lead that attacks have gained.

        A linear model falls at 1 + gap times the radius. The gap is infinite where nothing has
        been gained, and for a broken image.
        """
        gaps = (-self.reached / (self.reached - self.clean)).nan_to_num(torch.inf, torch.inf)
        return gaps.masked_fill(self.broken[:, None], torch.inf)

    def _keep(self, part: int, rows: Tensor, points: Tensor) -> None:
        """Keep one point for each image, since a GPU would mix two that are written at once."""
        first = ~(rows[:, None] == rows).tril(-1).any(1)
        self.points[rows[first]] = points[first]
        self.broken = self.broken.index_fill(0, rows, True)
        self.finder.index_fill_(0, rows, part)

    def _leads(self, iterate: Iterate, rows: Tensor) -> Tensor:
        logits = objectives.as_logits(iterate.logits)
        own = logits.gather(1, self.problem.labels[rows, None])
        return logits.gather(1, self.targets[rows]) - own
