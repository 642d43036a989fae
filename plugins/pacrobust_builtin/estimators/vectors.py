"""Orthonormal rows of very long vectors."""

import torch
from torch import Tensor

import pacrobust as pr

_COLUMNS_AT_ONCE = 1 << 14
_CHUNK = 1 << 18  # in one piece, a float32 product of 67 million terms is 1% short


def length(vector: Tensor) -> float:
    """Return a vector's norm. torch's own loses digits over millions of float32 terms."""
    return float(torch.stack([part.square().sum() for part in vector.split(_CHUNK)]).sum().sqrt())


def orthogonalize(vector: Tensor, rows: Tensor) -> Tensor:
    """Take the rows' components out of `vector` in place, and return their sizes.

    One pass of Gram-Schmidt leaves an error as large as what it cancelled; two are enough.
    """
    components = torch.zeros(len(rows), dtype=vector.dtype, device=vector.device)
    chunks = list(zip(rows.split(_CHUNK, 1), vector.split(_CHUNK), strict=True))
    for _ in range(2):
        part = torch.stack([left @ right for left, right in chunks]).sum(0)
        for left, right in chunks:
            right.sub_(part @ left)
        components += part
    return components


def random_unit(operator: pr.Operator, rows: Tensor, generator: torch.Generator) -> Tensor:
    """Return a random unit vector that is orthogonal to the rows."""
    vector = torch.randn(
        operator.size, generator=generator, dtype=operator.dtype, device=operator.device
    )
    orthogonalize(vector, rows)
    return vector.div_(length(vector))


def recombine(rows: Tensor, weights: Tensor) -> None:
    """Replace the first rows by `weights @ rows`, without a second copy of them."""
    weights = weights.to(rows.dtype).to(rows.device)
    for columns in rows.split(_COLUMNS_AT_ONCE, dim=1):
        columns[: len(weights)] = weights @ columns
