"""Expectation over transformation (Athalye et al., 2018)."""

import contextlib
from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.ascent import Ascent
from pacrobust_builtin.attacks.draws import MeanOverDraws
from pacrobust_builtin.attacks.objectives import log_odds
from pacrobust_builtin.attacks.problem import Problem
from pacrobust_builtin.attacks.wrapping import Wrapping

_DEEPENING_STEPS = 10


@attrs.frozen(kw_only=True)
class Eot(Wrapping):
    """Runs another attack on a random model's mean logits over several draws.

    Where the mean only just errs, half of the draws are still correct. So the attack never stops
    early. AutoAttack does so by design, and PGD then carries its points further.
    """

    averages_draws: ClassVar[bool] = True

    draws: int = pr.option(
        16, "Calls of the model for each forward pass, and for each gradient.", at_least=1
    )

    def view(
        self, model: nn.Module, images: Tensor
    ) -> contextlib.AbstractContextManager[nn.Module]:
        return contextlib.nullcontext(MeanOverDraws(model, self.draws, images.device))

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
        if objective is None:
            return self.perturb_in_parts(model, images, labels, threat, generator=generator)[0]
        return super().perturb(
            model, images, labels, threat, generator=generator, objective=objective
        )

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
        points, parts = super().perturb_in_parts(model, images, labels, threat, generator=generator)
        if self.gives_loss:
            return points, parts
        with contextlib.ExitStack() as views:
            layer: pr.Attack = self
            while isinstance(layer, Wrapping):  # a `bpda` below mends the gradient here too
                model, layer = views.enter_context(layer.view(model, images)), layer.base
            problem = Problem(model, images, labels, threat, log_odds(labels))
            ascent = Ascent(problem, _DEEPENING_STEPS, threat.radius / 4)
            return ascent.worst_point([points], stop_early=False), parts
