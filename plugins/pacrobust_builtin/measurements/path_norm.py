"""The path norm."""

import attrs
import torch
from torch import Tensor

from pacrobust import Measurement, Output, Snapshot
from pacrobust_builtin.measurements.layer_graph import PathNode, layer_graph


@attrs.frozen(kw_only=True)
class PathNorm(Measurement):
    """√(Σ Π w²), summed over the paths from a pixel to a logit, shortcuts included.

    It is the root of the summed logits for an image of ones, with every weight squared (Jiang et
    al., 2020, "Fantastic generalization measures and where to find them"). Batch norm counts as the
    weight γ/√(variance + ε), pooling pools the paths' sums, and biases lie on no such path.
    Attention and layer norm have no paths, and are refused.
    """

    outputs = (Output("norm", "path norm"),)

    def measure(self, snapshot: Snapshot) -> dict[str, Tensor]:
        sums: dict[PathNode, Tensor] = {}
        for node in layer_graph(snapshot):
            inputs = [sums[each] for each in node.inputs] or [torch.ones(node.shape).double()]
            squares = [] if node.weight is None else [node.weight.cpu().double() ** 2]
            sums[node] = node.apply(*inputs, *squares)
        return {"norm": sums[node].sum().sqrt()}
