"""Verification by interval bound propagation (Gowal et al., 2018)."""

from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.bounds.graph import Graph, checked_graph
from pacrobust_builtin.bounds.intervals import Box, margins
from pacrobust_builtin.bounds.nodes import Layer

_CACHED_FEATURES = 2**17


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
        graph = checked_graph(model, images)
        size = _images_at_once(graph) if images.is_cpu else len(images)
        verified = [
            margins(graph, Box.around(part, threat.radius), own).verified(own)
            for part, own in zip(images.split(size), labels.split(size), strict=True)
        ]
        return pr.Proof(torch.cat(verified))


def _images_at_once(graph: Graph) -> int:
    """Boxes that fit a CPU's cache are fastest, unless the weights are larger still."""
    weights = [node.weight.numel() for node in graph.nodes if isinstance(node, Layer)]
    widest = max(node.shape.numel() for node in graph.nodes)
    return max(1, max([_CACHED_FEATURES, *weights]) // widest)
