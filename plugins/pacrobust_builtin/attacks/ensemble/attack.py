"""Gradient attacks and Square under one adaptive budget."""

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks import objectives
from pacrobust_builtin.attacks.ensemble.search import PARTS, Search
from pacrobust_builtin.attacks.ensemble.ledger import Ledger
from pacrobust_builtin.attacks.problem import Problem


@attrs.frozen(kw_only=True)
class Ensemble(pr.Attack):
    """Short APGD runs on every image, then longer ones and Square where images still fall."""

    passes: int = pr.option(
        1900, "The most forward passes an image, as a mean over each batch.", at_least=2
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
        problem = Problem(model, images, labels, threat, objectives.lead(labels))
        ledger = Ledger(problem, self.passes, self.targets)
        if threat.radius > 0:
            Search(ledger, generator).run(stop_early=stop_early)
        return ledger.worst.points, ledger.finder
