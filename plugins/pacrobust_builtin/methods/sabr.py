"""Small adversarial bounding regions (SABR; Müller et al., 2023)."""

import attrs
import torch
from torch import nn

import pacrobust as pr
from pacrobust_builtin.bounds.intervals import Box
from pacrobust_builtin.bounds.nodes import Node, Relu
from pacrobust_builtin.methods.clean_statistics import RESTARTS_HELP, STEP_HELP, STEPS_HELP, attack
from pacrobust_builtin.methods.ibp import Ibp


@attrs.frozen(kw_only=True)
class Sabr(Ibp):
    """IBP's loss over a small box, as near to PGD's point as it can be inside the ball."""

    box_share: float = pr.option(
        0.4, "The small box's side as a share of the ball's, λ in the paper.", above=0, at_most=1
    )
    relu_shrink: float = pr.option(
        1.0,
        "Multiplies the upper bound of each ReLU whose input can have either sign. 1 turns it off.",
        above=0,
        at_most=1,
    )
    steps: int = pr.option(5, STEPS_HELP, at_least=1)
    step_share: float = pr.option(0.2, STEP_HELP, above=0)
    restarts: int = pr.option(1, RESTARTS_HELP, at_least=1, at_most=10**6)

    def _attacked(
        self, model: nn.Module, batch: pr.Batch, context: pr.Context, radius: float
    ) -> pr.Batch:
        steps, step, restarts = self.steps, self.step_share, self.restarts
        return attack(model, batch, context, radius, steps=steps, step=step, restarts=restarts)

    def _box(self, batch: pr.Batch) -> Box:
        ball = super()._box(batch)
        room = (1 - self.box_share) * ball.radius
        centre = batch.adversarial.clamp(ball.centre - room, ball.centre + room)
        return Box(centre, self.box_share * ball.radius)

    def _step(self, node: Node, *boxes: Box) -> Box:
        if self.relu_shrink == 1 or not isinstance(node, Relu):
            return super()._step(node, *boxes)
        lower, upper = boxes[0].lower, boxes[0].upper.relu()
        return Box.between(lower.relu(), torch.where(lower < 0, self.relu_shrink * upper, upper))
