"""TRADES (Zhang et al., 2019)."""

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.methods.divergence import kl_divergence
from pacrobust_builtin.methods.pgd_at import STATISTICS_HELP, PgdAt, Statistics
from pacrobust_builtin.methods.precise_start import PreciseStart


@attrs.frozen(kw_only=True)
class Trades(PgdAt):
    """CE(x) + weight·KL(p(x)‖p(x′)), with x′ from an attack on that KL."""

    attack: pr.Attack = pr.component(
        "attack", {"name": "pgd", "start": "gaussian"}, "The attack used in training."
    )
    statistics: Statistics = pr.option("running", STATISTICS_HELP)
    weight: float = pr.option(6.0, "The weight of the KL term, β in the paper.", at_least=0)

    def __attrs_post_init__(self) -> None:
        start = getattr(self.attack, "start", None), getattr(self.attack, "random_start", None)
        if start[0] == "none" or start[1] is False:
            raise pr.InputError(
                "The KL's gradient is zero at the image itself, so TRADES's attack needs a random "
                'start. Set attack.start = "gaussian", or attack.random_start = true for fgsm.'
            )

    def perturb(self, model: nn.Module, batch: pr.Batch, context: pr.Context) -> pr.Batch:
        # The two passes are the clean logits and the attack's first step.
        return super().perturb(PreciseStart(model, context, passes=2), batch, context)

    def objective(self, model: nn.Module, batch: pr.Batch) -> pr.Objective:
        with torch.no_grad():
            clean = model(batch.images)
        return lambda logits, rows: kl_divergence(clean[rows], logits)

    def loss(self, model: nn.Module, batch: pr.Batch) -> Tensor:
        clean, perturbed = model(batch.images), model(batch.adversarial)
        return batch.cross_entropy(clean) + self.weight * kl_divergence(clean, perturbed)
