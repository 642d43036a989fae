"""Adversarial training (Madry et al., 2018)."""

from typing import Literal

import attrs
from torch import Tensor, nn

import pacrobust as pr

Statistics = Literal["batch", "running"]
STATISTICS_HELP = (
    "Batch norm mode during the attack: `batch` (train mode) or `running` (eval mode). The attack "
    "never updates the running statistics."
)


@attrs.frozen(kw_only=True)
class PgdAt(pr.Method):
    """CE(x′), with x′ from an attack on the cross-entropy."""

    attack: pr.Attack = pr.component("attack", "pgd", "The attack used in training.")
    statistics: Statistics = pr.option("batch", STATISTICS_HELP)

    def perturb(self, model: nn.Module, batch: pr.Batch, context: pr.Context) -> pr.Batch:
        with context.statistics(model, self.statistics):
            adversarial = self.attack.perturb(
                model,
                batch.images,
                batch.labels,
                context.threat,
                generator=context.generator,
                objective=self.objective(model, batch),
            )
        return batch.with_adversarial(adversarial)

    def objective(self, model: nn.Module, batch: pr.Batch) -> pr.Objective:
        """Return what the attack maximises."""
        return batch.cross_entropy

    def loss(self, model: nn.Module, batch: pr.Batch) -> Tensor:
        return batch.cross_entropy(model(batch.adversarial))
