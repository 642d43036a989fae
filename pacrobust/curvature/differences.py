"""Finite-difference Hessian-vector products, which cost one gradient each."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from pacrobust.core.memory import is_out_of_memory
from pacrobust.curvature.graph import is_smooth, no_checkpointing
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import FrozenBatch
from pacrobust.curvature.projection import length
from pacrobust.curvature.relu_masks import FrozenRelus

log = logging.getLogger("pacrobust")

_STEPS = tuple(1e-3 / 2.5**power for power in range(8))  # as shares of the weights' norm
_LONGER_STEPS = (6.25e-3, 2.5e-3)  # which TF32's rounding may call for
_TRIAL_BATCHES_IN_TF32 = 8
_LARGEST_ERROR = 0.01
_BATCHES_IN_A_GRAPH = 32  # their masks weigh as much as one float32 copy of a batch's features


class Differences:
    """Hv ≈ (∇L(w + εv) − ∇L(w))/ε, with ε‖v‖ fixed and the ReLU masks frozen at w.

    Without the masks, each unit that crosses zero would add a jump divided by ε.

    In TF32, any ε that outweighs the rounding error has a large truncation error. So there each
    batch takes its own ε, with alternating signs. The truncation error that all batches share then
    cancels, and the rest of both errors falls as 1/√batches.

    Attributes:
        gradient: The batches' gradients at w, each divided by its multiple of ε, and added up. In
            TF32 that leaves their noise, which lies along the sharp directions too.
    """

    def __init__(self, hessian: Hessian, spare_vectors: int) -> None:
        self.size, self.device, self.dtype = hessian.size, hessian.device, hessian.dtype
        self._hessian, self._landscape = hessian, hessian.landscape
        self._pieces = self._landscape.pieces(hessian.batches)
        self._weights = [parameter.data for parameter in self._landscape.parameters]
        self._room = spare_vectors * self.size * self.dtype.itemsize
        self._masks: list[FrozenRelus] = []
        self.gradient = self._weights[0].new_zeros(self.size)
        self._step = 0.0
        self._multiples = _multiples(len(self._pieces), tf32=self._landscape.tf32)

    @classmethod
    def of(cls, hessian: Hessian, spare_vectors: int) -> "Differences | None":
        """Return the operator, unless the loss has kinks or fails a trial against exact products.

        Args:
            hessian: What it approximates.
            spare_vectors: The memory for masks. Those that do not fit are recomputed each time.
        """
        differences = cls(hessian, spare_vectors)
        try:
            with hessian.landscape.measuring(), no_checkpointing():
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
                rows.append(self._difference(vector, step, self._pieces, self.gradient))
        self._hessian.products += len(vectors)
        products = rows[0][None] if len(rows) == 1 else torch.stack(rows)
        return products.to(vectors.device).add_(vectors, alpha=self._hessian.weight_decay)

    def _record(self) -> bool:
        """Take the gradient at w, and say whether the masked loss is smooth."""
        for position, piece in enumerate(self._pieces):
            with FrozenRelus() as masks:
                loss = self._landscape.loss(piece)
            if masks.leaked or not is_smooth(loss):
                return False
            self._add_gradient(self.gradient, loss, position)
            self._room -= masks.size * (position >= _BATCHES_IN_A_GRAPH)
            if self._room >= 0:
                self._masks.append(masks)
        return True

    def _choose_step(self) -> bool:
        """Find the ε that errs least on a few batches, along the gradient, a sharp direction.

        A long step has truncation error, and a short one rounding error.
        """
        tf32, direction = self._landscape.tf32, self.gradient / length(self.gradient)
        trial = self._pieces[: _TRIAL_BATCHES_IN_TF32 if tf32 else 1]
        exact, origin = torch.zeros_like(direction), torch.zeros_like(direction)
        self._hessian.add_products(exact[None], direction[None], trial)
        for position, piece in enumerate(trial):
            self._add_gradient(origin, self._landscape.loss(piece), position)
        norm, least = sum(length(weight) ** 2 for weight in self._weights) ** 0.5, torch.inf
        for step in (share * norm for share in (_LONGER_STEPS if tf32 else ()) + _STEPS):
            error = length(self._difference(direction, step, trial, origin).sub_(exact))
            if not error < least:
                break
            self._step, least = step, error
        averaging = (len(trial) / len(self._pieces)) ** 0.5 if tf32 else 1.0
        expected = least * averaging / length(exact) if length(exact) else torch.inf
        log.debug("Differences with a step of %.2g err by about %.2g.", self._step / norm, expected)
        return bool(expected <= _LARGEST_ERROR)

    def _difference(
        self, vector: Tensor, step: float, pieces: Sequence[FrozenBatch], origin: Tensor
    ) -> Tensor:
        directions = self._landscape.split(vector.to(origin.device))
        moved, total = [torch.empty_like(w) for w in self._weights], torch.zeros_like(origin)
        for position, piece in enumerate(pieces):
            multiple = self._multiples[position]
            if not position or multiple != self._multiples[position - 1]:
                for target, w, d in zip(moved, self._weights, directions, strict=True):
                    torch.add(w, d, alpha=step * multiple, out=target)
            masks = self._masks[position] if position < len(self._masks) else self._masks_of(piece)
            with self._at(moved):
                with masks:
                    loss = self._landscape.loss(piece)
                self._add_gradient(total, loss, position)
        return total.sub_(origin).div_(step)

    def _masks_of(self, piece: FrozenBatch) -> FrozenRelus:
        with FrozenRelus() as masks:
            self._landscape.loss(piece)
        return masks

    def _add_gradient(self, total: Tensor, loss: Tensor, position: int) -> None:
        share = len(self._pieces[position].batch) / self._hessian.examples
        self._landscape.add_gradient(total, loss, share / self._multiples[position])
        self._hessian.tick()

    @contextlib.contextmanager
    def _at(self, weights: Sequence[Tensor]) -> Iterator[None]:
        """Swap in other weights. Adding and subtracting a step would not restore w exactly."""
        try:
            for parameter, weight in zip(self._landscape.parameters, weights, strict=True):
                parameter.data = weight
            yield
        finally:
            for parameter, weight in zip(self._landscape.parameters, self._weights, strict=True):
                parameter.data = weight


def _multiples(batches: int, *, tf32: bool) -> list[float]:
    """Return each batch's multiple of ε. Unequal ones round the moved weights differently."""
    if not tf32:
        return [1.0] * batches
    return [(-1) ** i * (0.75 + (i // 2 % 8) / 14) for i in range(batches)]
