"""Verification by linear bounds (CROWN; Zhang et al., 2018)."""

from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.bounds.graph import checked_graph
from pacrobust_builtin.bounds.linear.margins import margins
from pacrobust_builtin.bounds.linear.region import Region


@attrs.frozen(kw_only=True)
class Crown(pr.Verifier):
    """Holds each ReLU between two lines, and so bounds each margin by a linear function of pixels.

    It proves whatever `ibp` does.
    """

    norms: ClassVar[tuple[str, ...]] = ("linf", "l2", "l1")
    cost: ClassVar[float] = 300

    steps: int = pr.option(
        5,
        "Steps of ascent on the lower lines' slopes, for each margin that is still open, as in "
        "α-CROWN. With 0 they are plain CROWN's.",
        at_least=0,
    )

    def check_model(self, model: nn.Module, images: Tensor) -> None:
        checked_graph(model, images)

    def verify(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
    ) -> pr.Proof:
        region = Region.around(images, threat.radius, threat.norm)
        bounds = margins(checked_graph(model, images), region, labels, steps=self.steps)
        return pr.Proof(bounds.verified(labels))
