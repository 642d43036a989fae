"""MART (Wang et al., 2020)."""

import attrs
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.methods.divergence import kl_divergence
from pacrobust_builtin.methods.pgd_at import STATISTICS_HELP, PgdAt, Statistics


@attrs.frozen(kw_only=True)
class Mart(PgdAt):
    """CE(x′) − ln(1.0001 − max_{k≠y} p_k(x′)) + weight·KL(p(x)‖p(x′))·(1 − p_y(x))."""

    statistics: Statistics = pr.option("running", STATISTICS_HELP)
    weight: float = pr.option(5.0, "The weight of the KL term, λ in the paper.", at_least=0)

    def loss(self, model: nn.Module, batch: pr.Batch) -> Tensor:
        clean, perturbed = model(batch.images), model(batch.adversarial)
        labels = batch.labels[:, None]
        rival = perturbed.softmax(1).scatter(1, labels, 0.0).amax(1)
        doubt: Tensor = 1 - clean.softmax(1).gather(1, labels)[:, 0]
        boosted: Tensor = batch.cross_entropy(perturbed) - (1.0001 - rival).log()
        return boosted + self.weight * kl_divergence(clean, perturbed) * doubt
