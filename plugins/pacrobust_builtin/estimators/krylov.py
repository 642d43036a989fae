"""A Lanczos basis of bounded size, with thick restarts (Wu and Simon, 2000)."""

import attrs
import torch
from torch import Tensor

import pacrobust as pr
from pacrobust_builtin.estimators.vectors import length, orthogonalize, random_unit, recombine


@attrs.frozen(eq=False)
class Ritz:
    """The operator's eigenpairs within a basis, largest first, in float64 on the host.

    Attributes:
        values: The Ritz values.
        weights: A row for each, which combines the basis into its vector.
        residuals: ‖Hv − θv‖ for each.
    """

    values: Tensor
    weights: Tensor
    residuals: Tensor


class Krylov:
    """Grows a basis in the rows of `storage`, orthogonal to the first `locked` of them.

    Attributes:
        size: How many rows after the locked ones have been multiplied.
        products: How many products it has taken.
    """

    def __init__(
        self,
        operator: pr.Operator,
        storage: Tensor,
        locked: int,
        generator: torch.Generator,
        start: Tensor | None = None,
    ) -> None:
        self._operator, self._storage, self._locked = operator, storage, locked
        self._generator = generator
        self._room = len(storage) - locked
        self._projected = torch.zeros(self._room, self._room, dtype=torch.float64)
        self._next = start
        self._coupling = 0.0
        self.size = self.products = 0

    @property
    def is_full(self) -> bool:
        return self.size == self._room

    @property
    def spans_everything(self) -> bool:
        return self._locked + self.size == self._operator.size

    def extend(self) -> Ritz:
        """Take one more product, and return the new Ritz pairs."""
        row = self._locked + self.size
        if self._next is None:
            self._next = random_unit(self._operator, self._storage[:row], self._generator)
        self._storage[row] = self._next
        self._next = None
        product = self._operator(self._storage[row : row + 1])[0]
        scale = length(product)
        if not scale < torch.inf:
            raise pr.PacrobustError(
                "A Hessian-vector product is not finite. The weights may have diverged."
            )
        column = orthogonalize(product, self._storage[: row + 1])[self._locked :].cpu()
        self.size, self.products = self.size + 1, self.products + 1
        self._projected[self.size - 1, : self.size] = column
        self._coupling = length(product)
        if self._coupling > 10 * torch.finfo(product.dtype).eps * scale:
            self._next = product.div_(self._coupling)
        else:
            self._coupling = 0.0  # the basis is invariant, and goes on from a random vector
        values, vectors = torch.linalg.eigh(self._projected[: self.size, : self.size])
        weights = vectors.T.flip(0)
        return Ritz(values.flip(0), weights, self._coupling * weights[:, -1].abs())

    def restart(self, ritz: Ritz, keep: int) -> None:
        """Shrink the basis to its top Ritz vectors, which become its first rows."""
        recombine(self._storage[self._locked : self._locked + self.size], ritz.weights[:keep])
        self.size = min(keep, self.size)
        self._projected.zero_().diagonal()[: self.size] = ritz.values[: self.size]
