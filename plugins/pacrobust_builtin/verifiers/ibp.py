"""Verification by interval bound propagation (Gowal et al., 2018)."""

from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.bounds.graph import checked_graph
from pacrobust_builtin.bounds.intervals import Box, margins


@attrs.frozen(kw_only=True)
class Ibp(pr.Verifier):
    """Passes an interval for each feature through the network. Tight only if trained for it."""

    cost: ClassVar[float] = 3

    def check_model(self, model: nn.Module, images: Tensor) -> None:
        checked_graph(model, images)

    @torch.no_grad()
    def verify(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
    ) -> pr.Proof:
        bounds = margins(checked_graph(model, images), Box.around(images, threat.radius), labels)
        return pr.Proof(bounds.verified(labels))
