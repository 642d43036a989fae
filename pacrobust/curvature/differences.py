"""Approximate Hessian products for the price of one gradient each, to search with."""

import contextlib
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from pacrobust.core.memory import is_out_of_memory
from pacrobust.curvature.gates import Gates, is_smooth
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import FrozenBatch
from pacrobust.curvature.projection import length
from pacrobust.curvature.rules import no_recomputation

_STEPS = tuple(1e-3 / 2.5**power for power in range(8))  # as shares of the weights' norm
_LARGEST_ERROR = 0.01
_BATCHES_IN_A_GRAPH = 32  # their gates weigh as much as one float32 copy of a batch's features


class Differences:
    """Hv ≈ (∇L(w + εv) − ∇L(w))/ε, with ε‖v‖ fixed and every ReLU held as it is at w.

    Without the gates, each unit that crosses zero would add a jump divided by ε.
    """

    def __init__(self, hessian: Hessian, spare_vectors: int) -> None:
        self.size, self.device, self.dtype = hessian.size, hessian.device, hessian.dtype
        self._hessian, self._landscape = hessian, hessian.landscape
        self._pieces = self._landscape.pieces(hessian.batches)
        self._weights = [parameter.data for parameter in self._landscape.parameters]
        self._room = spare_vectors * self.size * self.dtype.itemsize
        self._gates: list[Gates] = []
        self._origin = self._weights[0].new_zeros(self.size)
        self._step = 0.0

    @classmethod
    def of(cls, hessian: Hessian, spare_vectors: int) -> "Differences | None":
        """Return the operator, unless the loss has kinks or fails a trial against exact products.

        Args:
            hessian: What it approximates.
            spare_vectors: The memory for gates. Those that do not fit are found anew each time.
        """
        differences = cls(hessian, spare_vectors)
        try:
            with hessian.landscape.measuring(), no_recomputation():
                usable = differences._record() and differences._choose_step()
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            return None  # a real fault in the model shows again in the exact products
        return differences if usable else None

    def __call__(self, vectors: Tensor) -> Tensor:
        rows = []
        with self._landscape.measuring():
            for vector in vectors:
                step = self._step / (length(vector) or 1.0)
                rows.append(self._difference(vector, step, self._pieces, self._origin))
        self._hessian.products += len(vectors)
        products = rows[0][None] if len(rows) == 1 else torch.stack(rows)
        return products.to(vectors.device).add_(vectors, alpha=self._hessian.weight_decay)

    def _record(self) -> bool:
        """Take the gradient at w, and say whether the gated loss is smooth."""
        for position, piece in enumerate(self._pieces):
            with Gates() as gates:
                loss = self._landscape.loss(piece)
            if gates.leaked or not is_smooth(loss):
                return False
            self._add_gradient(self._origin, loss, piece)
            self._room -= gates.size * (position >= _BATCHES_IN_A_GRAPH)
            if self._room >= 0:
                self._gates.append(gates)
        return True

    def _choose_step(self) -> bool:
        """Find the ε that errs least on one batch, along the gradient, which is a sharp direction.

        A long step bends with the loss, and a short one drowns in rounding.
        """
        first, direction = self._pieces[:1], self._origin / length(self._origin)
        exact, origin = torch.zeros_like(direction), torch.zeros_like(direction)
        self._hessian.add_products(exact[None], direction[None], first)
        self._add_gradient(origin, self._landscape.loss(first[0]), first[0])
        norm, least = sum(length(weight) ** 2 for weight in self._weights) ** 0.5, torch.inf
        for step in (share * norm for share in _STEPS):
            error = length(self._difference(direction, step, first, origin).sub_(exact))
            if not error < least:
                break
            self._step, least = step, error
        return least <= _LARGEST_ERROR * length(exact)

    def _difference(
        self, vector: Tensor, step: float, pieces: Sequence[FrozenBatch], origin: Tensor
    ) -> Tensor:
        directions = self._landscape.split(vector.to(origin.device))
        moved = [w.add(d, alpha=step) for w, d in zip(self._weights, directions, strict=True)]
        total = torch.zeros_like(origin)
        for position, piece in enumerate(pieces):
            gates = self._gates[position] if position < len(self._gates) else self._gates_of(piece)
            with self._at(moved):
                with gates:
                    loss = self._landscape.loss(piece)
                self._add_gradient(total, loss, piece)
        return total.sub_(origin).div_(step)

    def _gates_of(self, piece: FrozenBatch) -> Gates:
        with Gates() as gates:
            self._landscape.loss(piece)
        return gates

    def _add_gradient(self, total: Tensor, loss: Tensor, piece: FrozenBatch) -> None:
        self._landscape.add_gradient(total, loss, len(piece.batch) / self._hessian.examples)
        self._hessian.tick()

    @contextlib.contextmanager
    def _at(self, weights: Sequence[Tensor]) -> Iterator[None]:
        """Lend the network other weights. Adding and subtracting would not bring w back."""
        try:
            for parameter, weight in zip(self._landscape.parameters, weights, strict=True):
                parameter.data = weight
            yield
        finally:
            for parameter, weight in zip(self._landscape.parameters, self._weights, strict=True):
                parameter.data = weight
