"""TRADES (Zhang et al., 2019)."""

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.methods.divergence import kl_divergence
from pacrobust_builtin.methods.pgd_at import STATISTICS_HELP, PgdAt, Statistics


@attrs.frozen(kw_only=True)
class Trades(PgdAt):
    """CE(x) + weight·KL(p(x)‖p(x′)), with x′ from an attack on that KL."""

    attack: pr.Attack = pr.component(
        "attack", {"name": "pgd", "start": "gaussian"}, "Makes the training examples."
    )
    statistics: Statistics = pr.option("running", STATISTICS_HELP)
    weight: float = pr.option(6.0, "The weight of the KL term, β in the paper.", at_least=0)

    def objective(self, model: nn.Module, batch: pr.Batch) -> pr.Objective:
        with torch.no_grad():
            clean = model(batch.images)
        return lambda logits, rows: kl_divergence(clean[rows], logits)

    def loss(self, model: nn.Module, batch: pr.Batch) -> Tensor:
        clean, perturbed = model(batch.images), model(batch.adversarial)
        return batch.cross_entropy(clean) + self.weight * kl_divergence(clean, perturbed)
