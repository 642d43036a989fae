"""Each affine node of a graph as sparse matrices, in float64 on the host."""

from collections.abc import Mapping
from typing import TypeAlias

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from pacrobust_builtin.bounds.graph import Graph
from pacrobust_builtin.bounds.nodes import Affine, Node, Route

Vector: TypeAlias = NDArray[np.float64]

_FEATURES_A_PASS = 2**21


@attrs.frozen(eq=False)
class Matrices:
    """Σ Wᵢ·xᵢ + b, with a matrix for each of a node's flattened inputs."""

    weights: tuple[sparse.csr_array, ...]
    bias: Vector


def matrices_of(graph: Graph, device: torch.device) -> Mapping[Node, Matrices]:
    """Read off each affine node's matrices, from what it makes of zero and of unit vectors."""
    return {node: _read(node, device) for node in graph.nodes if isinstance(node, Affine)}


def on_host(features: Tensor) -> Vector:
    """Return one image's features, flat."""
    return features.detach().flatten().cpu().double().numpy()


@torch.no_grad()
def _read(node: Node, device: torch.device) -> Matrices:
    node = node.converted(lambda each: each.cpu().double())
    sizes = [each.shape.numel() for each in node.inputs]
    total = sum(sizes)
    # A route may hold indices on the device, where float64 may be missing. It has no weights.
    like = torch.zeros(0, device=device) if isinstance(node, Route) else torch.zeros(0).double()

    def apply(rows: Tensor) -> Tensor:
        parts = zip(rows.split(sizes, 1), node.inputs, strict=True)
        return node(*(part.reshape(len(rows), *x.shape) for part, x in parts)).flatten(1)

    bias = apply(like.new_zeros(1, total))
    count, blocks = max(1, _FEATURES_A_PASS // max(total, bias.numel())), []
    for start in range(0, total, count):
        units = like.new_zeros(min(count, total - start), total)
        units.diagonal(start).fill_(1)
        blocks.append(sparse.csr_array((apply(units) - bias).cpu().numpy(), dtype=float))
    whole, ends = sparse.vstack(blocks, format="csr"), np.cumsum(sizes)
    weights = (whole[end - size : end].T for end, size in zip(ends, sizes, strict=True))
    return Matrices(tuple(map(sparse.csr_array, weights)), on_host(bias))
