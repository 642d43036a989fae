"""Projected gradient ascent (Madry et al., 2018)."""

from typing import ClassVar, Literal

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.ascent import Ascent, default_step
from pacrobust_builtin.attacks.objectives import cross_entropy, log_odds, margin
from pacrobust_builtin.attacks.problem import Problem


@attrs.frozen(kw_only=True)
class Pgd(pr.Attack):
    """Takes equal steps up the objective's gradient, projecting onto the ball after each."""

    supports_l1: ClassVar[bool] = True

    steps: int = pr.option(10, "Gradient steps per restart.", at_least=1)
    step_size: float | None = pr.option(
        None, 'Step size α in pixel units, such as "2/255". Unset: ε/4, and ε/2 in L1.', above=0
    )
    restarts: int = pr.option(
        1, "Random restarts. Each example keeps its worst case.", at_least=1, at_most=10**6
    )
    start: Literal["uniform", "gaussian", "none"] = pr.option(
        "uniform",
        "The starting point: uniform in the ball, the image plus 0.001·N(0, I), or the image "
        "itself.",
    )
    objective: Literal["ce", "cw"] | None = pr.option(
        None,
        "The loss to maximise: cross-entropy or the Carlini-Wagner margin. Unset: the training "
        "method's, else cross-entropy.",
    )

    def __attrs_post_init__(self) -> None:
        if self.restarts > 1 and self.start == "none":
            raise pr.InputError(
                'With start = "none" every restart is the same. Use a random start or restarts = 1.'
            )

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
        problem = Problem(model, images, labels, threat, self._objective(labels, objective))
        ascent = Ascent(problem, self.steps, self._step_size(threat))
        starts = [self._start(images, threat, generator) for _ in range(self.restarts)]
        if objective is None or stop_early:
            return ascent.worst_point(starts, stop_early=stop_early)
        return ascent.last_point(starts)

    def _objective(self, labels: Tensor, given: pr.Objective | None) -> pr.Objective:
        if self.objective == "cw":
            return margin(labels)
        if given is None:
            return log_odds(labels)
        return cross_entropy(labels) if self.objective == "ce" else given

    def _step_size(self, threat: pr.Threat) -> float:
        if self.step_size is None:
            return default_step(threat)
        if threat.norm == "linf" and self.step_size >= 1 > threat.radius:
            raise pr.InputError(
                f"A step_size of {self.step_size:g} crosses the whole pixel range, 0 to 1. "
                f'Did you mean "{self.step_size:g}/255"?'
            )
        return self.step_size

    def _start(self, images: Tensor, threat: pr.Threat, generator: torch.Generator) -> Tensor:
        if self.start == "uniform":
            return threat.sample(images, generator)
        if self.start == "gaussian":
            noise = images.new_empty(images.shape).normal_(std=0.001, generator=generator)
            return threat.project(images + noise, images)
        return images
