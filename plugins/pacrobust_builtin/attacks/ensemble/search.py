"""The order of the ensemble's parts, and which images each is given."""

from collections.abc import Callable

import attrs
import torch
from torch import Tensor

import pacrobust as pr
from pacrobust_builtin.attacks import objectives
from pacrobust_builtin.attacks.adaptive_ascent import adaptive_ascent
from pacrobust_builtin.attacks.ensemble.boundary import from_boundary
from pacrobust_builtin.attacks.ensemble.ledger import Ledger
from pacrobust_builtin.attacks.square import SquareSearch

PARTS = ("apgd-ce", "apgd-t", "boundary", "square")
CE, TARGETED, BOUNDARY, SQUARE = range(len(PARTS))


@attrs.frozen(eq=False)
class Search:
    """One batch's search."""

    ledger: Ledger
    generator: torch.Generator

    def run(self, *, stop_early: bool) -> None:
        """Spend the budget, or as much of it as still breaks images."""
        ledger, problem = self.ledger, self.ledger.problem
        self._ascend(CE, objectives.log_odds(problem.labels), ledger.worst.unbroken(), 10)
        for targets in ledger.targets.unbind(1):
            self._ascend(
                TARGETED, objectives.lead(problem.labels, targets), ledger.worst.unbroken(), 5
            )
        for steps, reach in ((20, 1.0), (100, 0.2)):
            gaps, order = ledger.gaps().sort(1)
            for k in range(gaps.shape[1]):
                rows = ((gaps[:, k] < reach) & ~ledger.worst.broken).nonzero()[:, 0]
                targets = ledger.targets.gather(1, order[:, k, None])[:, 0]
                self._ascend(TARGETED, objectives.lead(problem.labels, targets), rows, steps)
        search = SquareSearch.from_stripes(problem, self.generator)
        if len(rows := ledger.worst.unbroken()):
            ledger.follow(SQUARE, search.advance(rows, 500, stop_early=True))

    def _ascend(self, part: int, objective: pr.Objective, rows: Tensor, steps: int) -> None:
        if len(rows):
            problem = attrs.evolve(self.ledger.problem, objective=objective)
            start = problem.threat.sample(problem.centres(rows), self.generator)
            self.ledger.follow(part, adaptive_ascent(problem, start, rows, steps, stop_early=True))
