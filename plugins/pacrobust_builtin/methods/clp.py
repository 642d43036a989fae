"""Clean logit pairing (Kannan et al., 2018)."""

import attrs
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.methods.pairing import DISTANCE_HELP, Distance, logit_distance
from pacrobust_builtin.methods.pgd_at import PgdAt


@attrs.frozen(kw_only=True)
class Clp(pr.Method):
    """CE(x) + weight·mean((z − z of the previous example in the shuffled batch)²).

    The AT-PR authors' "CLP" is attack = "pgd", weight = 0.3, distance = "l2".
    """

    weight: float = pr.option(1.0, "The weight of the pairing term.", at_least=0)
    distance: Distance = pr.option("mean-square", DISTANCE_HELP)
    attack: pr.Attack | None = pr.component(
        "attack", None, "Pair each image with its adversarial example from this attack instead."
    )

    def perturb(self, model: nn.Module, batch: pr.Batch, context: pr.Context) -> pr.Batch:
        return PgdAt(attack=self.attack).perturb(model, batch, context) if self.attack else batch

    def loss(self, model: nn.Module, batch: pr.Batch) -> Tensor:
        logits = model(batch.images)
        partners = model(batch.adversarial) if self.attack else logits.roll(1, 0)
        pairing = logit_distance(logits, partners, self.distance)
        return batch.cross_entropy(logits) + self.weight * pairing
