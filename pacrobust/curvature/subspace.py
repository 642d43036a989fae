"""Rayleigh-Ritz refinement of proposed eigenvectors, with exact Hessian-vector products."""

import attrs
import numpy as np
import scipy.linalg
import torch
from numpy.typing import NDArray
from torch import Tensor

from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.projection import dot, inner, length, project
from pacrobust.errors import PacrobustError

Floats = NDArray[np.float64]

_COLUMNS_AT_ONCE = 1 << 14


@attrs.define(eq=False)
class Modes:
    """Eigenvectors as rows, largest eigenvalue first, with what was measured along each."""

    vectors: Tensor
    eigenvalues: Floats
    residuals: Floats
    spread: Floats


class Subspace:
    """Holds the rows, their products without weight decay, and room for `spare` more of each."""

    def __init__(self, hessian: Hessian, vectors: Tensor, spare: int = 0) -> None:
        self._hessian, self._top = hessian, len(vectors)
        self._rows = vectors.new_empty(self._top + spare, hessian.size)
        self._rows[: self._top] = vectors
        self._products = vectors.new_empty(0)
        self._middle = len(hessian.batches) // 2
        self._first_half = np.zeros((len(self._rows), len(self._rows)))

    def multiply(self) -> None:
        """Take the exact products. The caller has let go of its own copy of the vectors by now."""
        self._products = torch.empty_like(self._rows)
        self._multiply(0, self._top)

    def rotate(self, count: int | None = None) -> None:
        """Replace the rows by the best combinations of the first `count` (Rayleigh-Ritz)."""
        count, top = count or self._top, self._top
        rows, products = self._rows[:count], self._products[:count]
        projected = inner(rows, products)
        weights = scipy.linalg.eigh((projected + projected.T) / 2, inner(rows, rows))[1]
        weights = weights.T[::-1][:top].copy()
        self._first_half[:top, :top] = weights @ self._first_half[:count, :count] @ weights.T
        _recombine(rows, weights)
        _recombine(products, weights)

    def correct(self, tolerance: float) -> None:
        """Widen the subspace by the worst residuals above the tolerance, and rotate."""
        (values, residuals), count = self.measure(), self._top
        worst = np.argsort(-residuals, kind="stable")[: len(self._rows) - count]
        for i in worst[residuals[worst] > tolerance]:
            row, earlier = self._rows[count], self._rows[:count]
            value = float(values[i] - self._hessian.weight_decay)
            torch.sub(self._products[i], self._rows[i], alpha=value, out=row)
            for _ in range(2):
                row -= project(earlier, row) @ earlier
                row /= length(row) or 1.0
            count += dot(row, row) > 0.5
        self._multiply(self._top, count)
        self.rotate(count)

    def measure(self) -> tuple[Floats, Floats]:
        """Return each row's Rayleigh quotient λ, and ‖Hv − λv‖/|λ|."""
        values, errors = np.zeros((2, self._top))
        for i in range(self._top):
            values[i] = dot(self._rows[i], self._products[i])
            errors[i] = length(self._products[i].sub(self._rows[i], alpha=float(values[i])))
        values += self._hessian.weight_decay
        with np.errstate(divide="ignore", invalid="ignore"):
            return values, np.where(errors > 0, errors / abs(values), 0.0)

    def finish(self) -> Modes:
        """Return the modes in order, and free the products."""
        hessian, (values, residuals) = self._hessian, self.measure()
        self._products = self._rows.new_empty(0)
        share = sum(len(each.batch) for each in hessian.batches[: self._middle]) / hessian.examples
        first = self._first_half.diagonal()[: self._top]
        second = values - hessian.weight_decay - first
        spread = abs(first / share - second / (1 - share)) if self._middle else values * np.nan
        order = np.argsort(-values, kind="stable")
        return Modes(self._rows[order.tolist()], values[order], residuals[order], spread[order])

    def _multiply(self, start: int, stop: int) -> None:
        hessian, rows = self._hessian, self._rows[start:stop]
        products = self._products[start:stop].zero_()
        hessian.add_products(products, rows, hessian.batches[: self._middle])
        half = inner(products, self._rows[:stop])
        self._first_half[start:stop, :stop], self._first_half[:stop, start:stop] = half, half.T
        hessian.add_products(products, rows, hessian.batches[self._middle :])
        hessian.products += len(rows)
        if not all(torch.isfinite(product.sum()) for product in products):
            raise PacrobustError(
                "A Hessian-vector product is not finite. The weights may have diverged."
            )


def _recombine(rows: Tensor, weights: Floats) -> None:
    factors = torch.tensor(weights, dtype=rows.dtype, device=rows.device)
    for columns in rows.split(_COLUMNS_AT_ONCE, dim=1):
        columns[: len(factors)] = factors @ columns
