"""Inner products of vectors with millions of entries."""

import torch
from torch import Tensor

_STRETCH = 1 << 18


def project(rows: Tensor, vector: Tensor) -> Tensor:
    """Return rows @ vector. In one piece, float32 BLAS is 1% short at 67 million terms."""
    stretches = zip(rows.split(_STRETCH, 1), vector.split(_STRETCH), strict=True)
    return torch.stack([left @ right for left, right in stretches]).sum(0)
