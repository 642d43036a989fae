"""Inner products of vectors with millions of entries.

In one piece, a float32 product by BLAS is 1% short at 67 million terms. These add up stretches.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_STRETCH = 1 << 18
_SHORT_STRETCH = 1 << 14


def project(rows: Tensor, vector: Tensor) -> Tensor:
    """Return rows @ vector, on their device."""
    stretches = zip(rows.split(_STRETCH, 1), vector.split(_STRETCH), strict=True)
    return torch.stack([left @ right for left, right in stretches]).sum(0)


def dot(left: Tensor, right: Tensor) -> float:
    """Return the sum of the products of two tensors' entries."""
    stretches = zip(left.flatten().split(_STRETCH), right.flatten().split(_STRETCH), strict=True)
    # torch's sum adds pairwise, which keeps its accuracy within a stretch too.
    return float(torch.stack([(a * b).sum() for a, b in stretches]).cpu().double().sum())


def length(tensor: Tensor) -> float:
    """Return the Euclidean norm of all of a tensor's entries."""
    return float(np.sqrt(dot(tensor, tensor)))


def inner(left: Tensor, right: Tensor) -> NDArray[np.float64]:
    """Return left @ right.T on the host, adding up short stretches in float64."""
    stretches = zip(left.split(_SHORT_STRETCH, 1), right.split(_SHORT_STRETCH, 1), strict=True)
    return torch.stack([a @ b.T for a, b in stretches]).cpu().double().sum(0).numpy()
