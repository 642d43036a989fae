"""Auto-PGD (Croce and Hein, 2020)."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks import objectives
from pacrobust_builtin.attacks.adaptive_ascent import adaptive_ascent
from pacrobust_builtin.attacks.norms import require_norm
from pacrobust_builtin.attacks.problem import Iterate, Problem, WorstCase


@attrs.frozen(kw_only=True)
class Apgd(pr.Attack):
    """PGD with momentum and an adaptive step size, run on each of several losses in turn.

    In L1 it is l1-APGD, which adapts how many pixels a step moves.
    """

    supports_l1: ClassVar[bool] = True

    steps: int = pr.option(100, "Gradient steps for each loss, target and restart.", at_least=1)
    losses: tuple[Literal["ce", "dlr", "targeted-dlr"], ...] = pr.option(
        ("ce", "targeted-dlr"),
        "The losses to maximise, in turn. In training, the method's objective replaces them.",
    )
    targets: int = pr.option(
        9, "Target classes of targeted DLR: the likeliest wrong ones.", at_least=1
    )
    restarts: int = pr.option(
        1, "Random restarts for each loss and target.", at_least=1, at_most=10**6
    )

    def __attrs_post_init__(self) -> None:
        if not self.losses:
            raise pr.InputError('losses is empty. Choose from "ce", "dlr" and "targeted-dlr".')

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
        require_norm("apgd", threat, "linf", "l2", "l1")
        # Different losses cannot be compared, so all points are ranked by one objective.
        ranking = Problem(model, images, labels, threat, objective or objectives.log_odds(labels))
        evaluating = objective is None or stop_early
        worst = WorstCase(images)

        def offer(iterate: Iterate) -> None:
            values = ranking.objective(iterate.logits, iterate.rows).detach()
            worst.offer(iterate.rows, iterate.points, values, iterate.wrong & evaluating)

        if objective is None:
            clean = ranking.evaluate(images, ranking.all_rows(), differentiable=False)
            offer(clean)
            maximised = list(self._objectives(clean.logits, labels))
        else:
            maximised = [objective]
        for loss in maximised * self.restarts:
            rows = worst.unbroken() if stop_early else ranking.all_rows()
            if not len(rows):
                break
            problem = attrs.evolve(ranking, objective=loss)
            start = threat.sample(images, generator)[rows]
            for iterate in adaptive_ascent(problem, start, rows, self.steps, stop_early=stop_early):
                if stop_early:
                    worst.offer_wrong(iterate)
                else:
                    offer(iterate)
        return worst.points

    def _objectives(self, logits: Tensor, labels: Tensor) -> Iterator[pr.Objective]:
        for loss in self.losses:
            if loss == "targeted-dlr":
                for targets in objectives.rivals(logits, labels, self.targets).unbind(1):
                    yield objectives.targeted_dlr(labels, targets)
            else:
                yield objectives.log_odds(labels) if loss == "ce" else objectives.dlr(labels)
