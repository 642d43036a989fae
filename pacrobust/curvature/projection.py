"""Inner products of vectors with millions of entries.

A single float32 dot product by BLAS is 1% short at 67 million terms, so these sum in chunks.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_CHUNK = 1 << 18
_SHORT_CHUNK = 1 << 14


def project(rows: Tensor, vector: Tensor) -> Tensor:
    """Return rows @ vector, on their device."""
    chunks = zip(rows.split(_CHUNK, 1), vector.split(_CHUNK), strict=True)
    return torch.stack([left @ right for left, right in chunks]).sum(0)


def dot(left: Tensor, right: Tensor) -> float:
    """Return the sum of the products of two tensors' entries."""
    chunks = zip(left.flatten().split(_CHUNK), right.flatten().split(_CHUNK), strict=True)
    # torch's sum adds pairwise, which keeps its accuracy within a chunk too.
    return float(torch.stack([(a * b).sum() for a, b in chunks]).cpu().double().sum())


def length(tensor: Tensor) -> float:
    """Return the Euclidean norm of all of a tensor's entries."""
    return float(np.sqrt(dot(tensor, tensor)))


def inner(left: Tensor, right: Tensor) -> NDArray[np.float64]:
    """Return left @ right.T on the host, adding up short chunks in float64."""
    chunks = zip(left.split(_SHORT_CHUNK, 1), right.split(_SHORT_CHUNK, 1), strict=True)
    return torch.stack([a @ b.T for a, b in chunks]).cpu().double().sum(0).numpy()
