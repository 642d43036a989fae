"""The fast gradient method (Goodfellow et al., 2015), and its random start (Wong et al., 2020)."""

from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.ascent import Ascent
from pacrobust_builtin.attacks.objectives import log_odds
from pacrobust_builtin.attacks.problem import Iterate, Problem

_FAR = 1000.0  # the projection of a point so far along the gradient is all but a vertex


@attrs.frozen(kw_only=True)
class Fgsm(pr.Attack):
    """Takes one step of the full radius up the gradient.

    In L1 the step takes the steepest pixels to 0 or 1, in turn, until the radius is spent.
    """

    is_baseline: ClassVar[bool] = True
    supports_l1: ClassVar[bool] = True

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
        if threat.norm == "l1":
            ascent: Ascent = _ToVertex(problem, 1, _FAR)
        else:
            ascent = Ascent(problem, 1, threat.radius * (1.25 if self.random_start else 1))
        start = threat.sample(images, generator) if self.random_start else images
        if objective is None or stop_early:
            return ascent.worst_point([start], stop_early=stop_early)
        return ascent.last_point([start])


@attrs.frozen(eq=False)
class _ToVertex(Ascent):
    """Steps to the point of the L1 ball and the pixel range that is best for a linear model."""

    def _step(self, iterate: Iterate) -> Tensor:
        gradient = iterate.gradient().nan_to_num(nan=0.0)
        peak = gradient.abs().amax((1, 2, 3), keepdim=True)
        images = self.problem.centres(iterate.rows)
        far = (gradient / torch.where(peak > 0, peak, 1)).mul_(self.step_size).add_(images)
        return self.problem.threat.project(far, images)
