"""The Hessian's spectral density, by stochastic Lanczos quadrature (Golub and Welsch, 1969)."""

import math

import numpy as np
import scipy.linalg
import torch

from pacrobust.core.interfaces import Operator
from pacrobust.curvature.projection import dot, length
from pacrobust.curvature.trace import random_signs
from pacrobust.errors import PacrobustError
from pacrobust.results.density import Density

_EXHAUSTED = 100  # roundings of the matrix's norm, below which a new direction is only rounding


def spectral_density(
    operator: Operator, steps: int, starts: int, generator: torch.Generator, together: int = 1
) -> Density:
    """Return a quadrature rule of at most `steps` nodes from each random start.

    The recurrence keeps three vectors and is not reorthogonalised. A node that has converged then
    comes back as a copy, and the copies share its weight, so the rule stays right.

    Args:
        operator: The symmetric matrix.
        steps: The Hessian-vector products for each start.
        starts: How many random vectors.
        generator: Draws them.
        together: How many starts share each forward pass. Each holds four vectors.
    """
    steps = min(steps, operator.size)
    chains: list[_Recurrence] = []
    for first in range(0, starts, together):
        group = [_Recurrence(operator, generator) for _ in range(min(together, starts - first))]
        for _ in range(steps):
            if going := [chain for chain in group if not chain.exhausted]:
                products = operator(torch.stack([chain.current for chain in going]))
                for chain, product in zip(going, products, strict=True):
                    chain.advance(product)
        chains += [chain.finished() for chain in group]
    nodes, weights = np.full((2, starts, max(len(chain.diagonal) for chain in chains)), np.nan)
    for i, chain in enumerate(chains):
        values, vectors = scipy.linalg.eigh_tridiagonal(chain.diagonal, chain.off_diagonal[1:-1])
        nodes[i, : len(values)], weights[i, : len(values)] = values, vectors[0] ** 2
    return Density(nodes=nodes, weights=weights, parameters=operator.size)


class _Recurrence:
    """Lanczos's three-term recurrence from one start. `off_diagonal` begins with a 0."""

    def __init__(self, operator: Operator, generator: torch.Generator) -> None:
        self._previous = torch.zeros(operator.size, dtype=operator.dtype, device=operator.device)
        self.current = random_signs(self._previous, generator).div_(math.sqrt(operator.size))
        self.diagonal: list[float] = []
        self.off_diagonal = [0.0]
        self.exhausted = False

    def advance(self, product: torch.Tensor) -> None:
        rest = self._previous.mul_(-self.off_diagonal[-1]).add_(product)
        self.diagonal.append(dot(rest, self.current))
        self.off_diagonal.append(length(rest.sub_(self.current, alpha=self.diagonal[-1])))
        if not math.isfinite(self.off_diagonal[-1]):
            raise PacrobustError(
                "A Hessian-vector product is not finite. The weights may have diverged."
            )
        norm = max(map(abs, self.diagonal + self.off_diagonal))
        self.exhausted = self.off_diagonal[-1] <= _EXHAUSTED * torch.finfo(rest.dtype).eps * norm
        self._previous, self.current = self.current, rest.div_(self.off_diagonal[-1] or 1.0)

    def finished(self) -> "_Recurrence":
        """Free the vectors."""
        self._previous = self.current = self.current.new_empty(0)
        return self
