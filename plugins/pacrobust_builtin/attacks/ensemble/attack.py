"""Gradient attacks and Square under one adaptive budget."""

import itertools
from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks import objectives
from pacrobust_builtin.attacks.adaptive_ascent import adaptive_ascent
from pacrobust_builtin.attacks.ensemble.batches import TRIAL_PASSES, Filled, least_batch
from pacrobust_builtin.attacks.ensemble.ledger import Ledger
from pacrobust_builtin.attacks.ensemble.search import PARTS, Search
from pacrobust_builtin.attacks.problem import Problem, WorstCase
from pacrobust_builtin.attacks.square import SquareSearch

_DEEPENING_STEPS, _DEEPENING_QUERIES = 20, 200


@attrs.frozen(kw_only=True)
class Ensemble(pr.Attack):
    """Short APGD runs on every image, then longer ones and Square where images still fall."""

    supports_l1: ClassVar[bool] = True

    passes: int = pr.option(
        1900, "The most forward passes an image, as a mean over each batch.", at_least=10
    )
    targets: int = pr.option(9, "Target classes: the likeliest wrong ones.", at_least=1)

    @property
    def part_names(self) -> tuple[str, ...]:
        return PARTS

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
        if objective is not None:
            raise pr.InputError("ensemble takes no objective. Train with pgd or apgd instead.")
        return self.perturb_in_parts(
            model, images, labels, threat, generator=generator, stop_early=stop_early
        )[0]

    def perturb_in_parts(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
        stop_early: bool = False,
    ) -> tuple[Tensor, Tensor]:
        if threat.radius == 0:
            return images.clone(), torch.zeros_like(labels)
        steps = min(_DEEPENING_STEPS, self.passes // 4)
        queries = min(_DEEPENING_QUERIES, self.passes // 8)
        least, aside = 1, 0
        if not stop_early:
            least, aside = least_batch(model, images), TRIAL_PASSES + steps + 1 + queries
            model = Filled(model, images[:least])
        problem = Problem(model, images, labels, threat, objectives.lead(labels))
        ledger = Ledger(problem, (self.passes - aside) * len(images), self.targets, least)
        Search(ledger, generator).run()
        points = ledger.points if stop_early else _deepened(ledger, steps, queries, generator)
        return points, ledger.finder


def _deepened(ledger: Ledger, steps: int, queries: int, generator: torch.Generator) -> Tensor:
    """Raise every image's loss, with gradients and without, for a caller that wants the worst."""
    problem = attrs.evolve(ledger.problem, objective=objectives.log_odds(ledger.problem.labels))
    worst, rows = WorstCase(problem.images), problem.all_rows()
    for each in itertools.chain(
        adaptive_ascent(problem, ledger.points, rows, steps, stop_early=False),
        SquareSearch.from_stripes(problem, generator).advance(rows, queries, stop_early=False),
    ):
        worst.offer(rows, each.points, each.values, each.wrong)
    return worst.points
