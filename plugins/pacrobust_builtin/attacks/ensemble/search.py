"""The order of the ensemble's parts, and which images each is given."""

import attrs
import torch
from torch import Tensor

from pacrobust_builtin.attacks import objectives
from pacrobust_builtin.attacks.adaptive_ascent import adaptive_ascent
from pacrobust_builtin.attacks.ensemble.boundary import from_boundary
from pacrobust_builtin.attacks.ensemble.ledger import Ledger
from pacrobust_builtin.attacks.problem import Problem
from pacrobust_builtin.attacks.square import SquareSearch

PARTS = ("apgd-ce", "apgd-t", "boundary", "square")
_CE, _TARGETED, _BOUNDARY, _SQUARE = range(len(PARTS))

_LONG_STEPS = 100
_WIDENING = 1.5  # a restart takes gaps up to this many times the widest that the last one closed
_IDLE_RESTARTS, _MOST_RESTARTS = 2, 8
_QUERIES = (50, 50, 100, 200, 400, 800, 1600, 3200)  # each round doubles Square's total
_FAIR_TRIAL = 400  # from a round this long, Square must beat the gradients somewhere to go on
_OPTIMISM = 1.5
_LEAST_GAIN = 0.04  # of its whole gain: an idle round does not show that Square is stuck


@attrs.frozen(kw_only=True)
class _Effort:
    """APGD's steps in each stage, and the widest gap that the later stages take."""

    first_steps: int = 10
    scouting_steps: int = 5
    short_steps: int = 20
    short_gap: float = 1.0
    long_gap: float = 0.25
    restart_gap: float = 0.1


# An L1 run needs time to become sparse, and ends further from the best point.
_L1_EFFORT = _Effort(
    first_steps=50, scouting_steps=20, short_steps=50, short_gap=3, long_gap=1.5, restart_gap=0.5
)


@attrs.frozen(eq=False)
class Search:
    """One batch's search. Short runs measure each image's gap; longer ones go where it is small."""

    ledger: Ledger
    generator: torch.Generator

    def run(self) -> None:
        """Spend the budget, or as much of it as may still break an image."""
        ledger = self.ledger
        for_square = ledger.passes // 2
        effort = _L1_EFFORT if ledger.problem.threat.norm == "l1" else _Effort()
        self._ascend(_unbroken(ledger), None, effort.first_steps)
        for targets in ledger.targets.unbind(1):
            if ledger.passes <= for_square:
                break
            rows = _unbroken(ledger)
            self._ascend(rows, targets[rows], effort.scouting_steps)
        if len(flat := _unbroken(ledger, ledger.flat())):
            ledger.follow(_BOUNDARY, from_boundary(ledger, flat))
        self._on_near_targets(effort.short_steps, effort.short_gap, for_square)
        self._restarts(effort, for_square)
        self._square()

    def _restarts(self, effort: _Effort, reserve: int) -> None:
        widest, idle = effort.long_gap, 0
        for _ in range(_MOST_RESTARTS):
            closed = self._on_near_targets(_LONG_STEPS, widest, reserve)
            idle = 0 if closed else idle + 1
            if idle == _IDLE_RESTARTS:
                return
            widest = max(effort.restart_gap, _WIDENING * max(closed, default=0))

    def _on_near_targets(self, steps: int, widest: float, reserve: int) -> list[float]:
        """Attack the targets within this gap, nearest first. Return the gaps that were closed."""
        ledger, gaps = self.ledger, self.ledger.gaps()
        nearest = gaps.flatten().argsort(stable=True)[: int((gaps < widest).sum())]
        room = max(0, ledger.passes - reserve) // (steps + 1)
        for pairs in nearest[:room].split(len(gaps)):
            pairs = pairs[~ledger.broken[pairs // gaps.shape[1]]]
            self._ascend(pairs // gaps.shape[1], ledger.targets.flatten()[pairs], steps)
        least = gaps.amin(1)
        return least[ledger.broken & least.isfinite()].tolist()

    def _ascend(self, owners: Tensor, targets: Tensor | None, steps: int) -> None:
        """Run APGD from a random start for each owner, on a target's lead or on cross-entropy."""
        if not len(owners):
            return
        whole = self.ledger.problem
        images, labels = whole.images[owners], whole.labels[owners]
        loss = objectives.log_odds(labels) if targets is None else objectives.lead(labels, targets)
        problem = Problem(whole.model, images, labels, whole.threat, loss)
        start = whole.threat.sample(images, self.generator)
        iterates = adaptive_ascent(problem, start, problem.all_rows(), steps, stop_early=True)
        self.ledger.follow(_CE if targets is None else _TARGETED, iterates, owners)

    def _square(self) -> None:
        """Go on with the images whose gain in the last round, if kept up, would break them."""
        ledger = self.ledger
        search = SquareSearch.from_stripes(ledger.problem, self.generator)
        clean, by_gradients = ledger.clean.amax(1), ledger.reached.amax(1)
        rows = _unbroken(ledger)
        need = ledger.gaps().amin(1)
        for done, queries in enumerate(_QUERIES, 1):
            room = max(0, ledger.passes) // queries
            if not len(rows := rows[need[rows].argsort(stable=True)[:room]].sort().values):
                return
            before = torch.maximum(search.values, clean)
            ledger.follow(_SQUARE, search.advance(rows, queries, stop_early=True))
            useful = ledger.broken | (search.values > by_gradients)
            if queries >= _FAIR_TRIAL and not useful[rows].any():
                return
            gain = torch.maximum(search.values - before, _LEAST_GAIN * (search.values - clean))
            need = -search.values / gain.clamp(min=0)  # in rounds
            hopeful = ledger.flat() | (need < _OPTIMISM * (len(_QUERIES) - done))
            rows = rows[(hopeful & ~ledger.broken)[rows]]


def _unbroken(ledger: Ledger, among: Tensor | bool = True) -> Tensor:
    return (~ledger.broken & among).nonzero()[:, 0]
