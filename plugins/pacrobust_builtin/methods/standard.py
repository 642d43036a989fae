"""Training without an adversary."""

import attrs
from torch import Tensor, nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Standard(pr.Method):
    """CE(x)."""

    def loss(self, model: nn.Module, batch: pr.Batch) -> Tensor:
        return batch.cross_entropy(model(batch.images))
