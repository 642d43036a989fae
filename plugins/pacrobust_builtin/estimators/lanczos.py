"""Lanczos iteration with full reorthogonalisation, in bounded memory."""

from typing import Literal

import attrs
import torch
from torch import Tensor

import pacrobust as pr
from pacrobust_builtin.estimators.krylov import Krylov, Ritz
from pacrobust_builtin.estimators.vectors import length, random_unit, recombine

_SPARE_ROWS = 6
_RANDOM_SHARE = 0.3  # of a hinted start, so that it is orthogonal to no eigenvector
_FEWEST_CHALLENGE_PRODUCTS = 10
_ERROR_OF_DIFFERENCES = 1e-3
_FEWEST_PARAMETERS_TO_GAIN = 10_000


@attrs.frozen(kw_only=True)
class Lanczos(pr.Estimator):
    """Finds the algebraically largest eigenvalues with a basis of at most 2·top + 6 vectors.

    A single start vector can miss an eigenvector, and always misses the second copy of a repeated
    eigenvalue, while every residual looks fine. So after converging it searches the rest of the
    space from a new random vector, and takes in whatever beats the smallest value found.
    """

    tolerance: float = pr.option(1e-3, "Stop when each ‖Hv − λv‖/|λ| is below this.", above=0)
    max_products: int | None = pr.option(
        None, "Maximum Hessian-vector products, converged or not. Unset: 30·top + 100.", at_least=1
    )
    products: Literal["auto", "differences", "exact"] = pr.option(
        "auto",
        "Hessian-vector products of the search: exact, or finite differences of gradients. The "
        "results are always measured with exact ones. `auto` takes differences on a CPU, from "
        "10,000 parameters and a tolerance of 0.001 up, unless max_products is set.",
    )
    recheck: bool = pr.option(
        True,
        "After converging, search again from a new random vector, for 10 products or more. "
        "Without it, an exactly repeated eigenvalue is found only once.",
        omit_if_default=True,
    )

    def accepts_approximation(self, operator: pr.Operator) -> bool:
        if self.products != "auto":
            return self.products == "differences"
        return (
            operator.device.type == "cpu"
            and operator.size >= _FEWEST_PARAMETERS_TO_GAIN
            and self.tolerance >= _ERROR_OF_DIFFERENCES
            and self.max_products is None
        )

    def solve(
        self, operator: pr.Operator, top: int, *, generator: torch.Generator
    ) -> pr.Eigenpairs:
        return self._solve(operator, top, generator, None)

    def solve_from(
        self, operator: pr.Operator, top: int, start: Tensor, *, generator: torch.Generator
    ) -> pr.Eigenpairs:
        return self._solve(operator, top, generator, start)

    def _solve(
        self, operator: pr.Operator, top: int, generator: torch.Generator, hint: Tensor | None
    ) -> pr.Eigenpairs:
        rows = min(2 * top + min(_SPARE_ROWS, top + 4), operator.size)
        storage = torch.empty(rows, operator.size, dtype=operator.dtype, device=operator.device)
        search = _Search(operator, storage, generator, self.tolerance)
        search.budget = self.max_products or 30 * top + 100
        values = search.converge(Krylov(operator, storage, 0, generator, search.near(hint)), top)
        while self.recheck and (start := search.challenge(top, float(values[-1]))) is not None:
            (value, *_) = search.converge(Krylov(operator, storage, top, generator, start), 1)
            values[-1], storage[top - 1] = value, storage[top]
            values, order = values.sort(descending=True)
            recombine(storage[:top], torch.eye(top)[order])
        return pr.Eigenpairs(values.to(storage.dtype).to(storage.device), storage[:top])


@attrs.define(eq=False)
class _Search:
    """The storage and the budget of products that all rounds share."""

    operator: pr.Operator
    storage: Tensor
    generator: torch.Generator
    tolerance: float
    budget: int = 0

    def near(self, hint: Tensor | None) -> Tensor | None:
        """Return a unit vector near the hint, in the first row of the storage."""
        if hint is None or not 0 < (size := length(hint)) < torch.inf:
            return None
        start = self.storage[0].copy_(hint).div_(size)
        start.add_(
            random_unit(self.operator, self.storage[:0], self.generator), alpha=_RANDOM_SHARE
        )
        return start.div_(length(start))

    def converge(self, basis: Krylov, wanted: int) -> Tensor:
        """Iterate until the top pairs converge, and make them the first rows of the basis."""
        while True:
            ritz = basis.extend()
            done = basis.size >= wanted and (
                basis.products >= self.budget or bool(self._converged(ritz)[:wanted].all())
            )
            if done or basis.spans_everything:
                self.budget -= basis.products
                basis.restart(ritz, wanted)
                return ritz.values[:wanted]
            if basis.is_full:
                basis.restart(ritz, wanted + wanted // 2 + 2)

    def challenge(self, locked: int, smallest: float) -> Tensor | None:
        """Return a vector outside the locked rows whose quotient beats `smallest`, if there is one.

        Only the answer is locked. A missed eigenvector may lie partly in the next best vectors,
        and locking those too would hide it.
        """
        if self.budget <= 0 or locked == self.operator.size:
            return None
        basis = Krylov(self.operator, self.storage, locked, self.generator)
        while True:
            ritz = basis.extend()
            value, residual = float(ritz.values[0]), float(ritz.residuals[0])
            beaten = value > smallest + self.tolerance * abs(smallest) + self._rounding(ritz)
            settled = basis.products >= _FEWEST_CHALLENGE_PRODUCTS and (
                value + residual < smallest or bool(self._converged(ritz)[0])
            )
            if beaten or settled or basis.spans_everything or basis.products >= self.budget:
                self.budget -= basis.products
                basis.restart(ritz, 1)
                return self.storage[locked].clone() if beaten else None
            if basis.is_full:
                basis.restart(ritz, 3)

    def _converged(self, ritz: Ritz) -> Tensor:
        return ritz.residuals <= self.tolerance * ritz.values.abs() + self._rounding(ritz)

    def _rounding(self, ritz: Ritz) -> float:
        return torch.finfo(self.operator.dtype).eps * float(ritz.values.abs().max())
