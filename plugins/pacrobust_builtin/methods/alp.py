"""Adversarial logit pairing (Kannan et al., 2018)."""

import attrs
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.methods.pairing import DISTANCE_HELP, Distance, logit_distance
from pacrobust_builtin.methods.pgd_at import PgdAt


@attrs.frozen(kw_only=True)
class Alp(PgdAt):
    """clean_share·CE(x) + (1 − clean_share)·CE(x′) + weight·mean((z − z′)²).

    The AT-PR authors' ALP is clean_share = 0, weight = 0.01, distance = "l2".
    """

    weight: float = pr.option(1.0, "The weight of the pairing term.", at_least=0)
    clean_share: float = pr.option(
        0.5,
        "The weight of the clean cross-entropy; the adversarial one gets the rest.",
        at_least=0,
        at_most=1,
    )
    distance: Distance = pr.option("mean-square", DISTANCE_HELP)

    def loss(self, model: nn.Module, batch: pr.Batch) -> Tensor:
        clean, perturbed = model(batch.images), model(batch.adversarial)
        fit = batch.cross_entropy(perturbed).lerp(batch.cross_entropy(clean), self.clean_share)
        return fit + self.weight * logit_distance(clean, perturbed, self.distance)
