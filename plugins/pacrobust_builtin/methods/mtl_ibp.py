"""MTL-IBP (De Palma et al., 2024)."""

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.bounds.graph import Graph
from pacrobust_builtin.methods.clean_statistics import RESTARTS_HELP, STEP_HELP, STEPS_HELP, attack
from pacrobust_builtin.methods.ibp import Ibp


@attrs.frozen(kw_only=True)
class MtlIbp(Ibp):
    """(1 − ibp_weight)·CE(x′) + ibp_weight·IBP's loss, with x′ from PGD."""

    ibp_weight: float = pr.option(
        0.5, "The share of IBP's loss, α in the paper.", at_least=0, at_most=1
    )
    attack_factor: float = pr.option(
        1.0, "PGD's radius, as a multiple of the bounds' radius.", above=0
    )
    steps: int = pr.option(1, STEPS_HELP, at_least=1)
    step_share: float = pr.option(2.0, STEP_HELP, above=0)
    restarts: int = pr.option(1, RESTARTS_HELP, at_least=1, at_most=10**6)

    def _attacked(
        self, model: nn.Module, batch: pr.Batch, context: pr.Context, radius: float
    ) -> pr.Batch:
        steps, step, restarts = self.steps, self.step_share, self.restarts
        radius *= self.attack_factor
        return attack(model, batch, context, radius, steps=steps, step=step, restarts=restarts)

    def _robust(self, graph: Graph, batch: pr.Batch, bounded: Tensor) -> Tensor:
        return torch.lerp(batch.cross_entropy(graph(batch.adversarial)), bounded, self.ibp_weight)
