"""The fast gradient method (Goodfellow et al., 2015), and its random start (Wong et al., 2020)."""

from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.ascent import Ascent
from pacrobust_builtin.attacks.objectives import log_odds
from pacrobust_builtin.attacks.problem import Problem


@attrs.frozen(kw_only=True)
class Fgsm(pr.Attack):
    """Takes one step of the full radius up the gradient."""

    is_baseline: ClassVar[bool] = True

    random_start: bool = pr.option(
        False, "Start uniformly in the ball and take a step of 1.25ε (FGSM-RS)."
    )

    @property
    def is_single_step(self) -> bool:
        return True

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
        problem = Problem(model, images, labels, threat, objective or log_odds(labels))
        ascent = Ascent(problem, 1, threat.radius * (1.25 if self.random_start else 1))
        start = threat.sample(images, generator) if self.random_start else images
        if objective is None or stop_early:
            return ascent.worst_point([start], stop_early=stop_early)
        return ascent.last_point([start])
