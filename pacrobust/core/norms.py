"""The geometry of each norm. Every tensor here is a batch, with one example in each row."""

import abc
from typing import ClassVar

import torch
from torch import Tensor

from pacrobust.config.norms import NormName


class Norm(abc.ABC):
    """An Lp norm. A new one is a subclass in `NORMS`, with its name in `config/norms.py`."""

    order: ClassVar[float]

    def size(self, shift: Tensor) -> Tensor:
        """Return the norm of each example."""
        return torch.linalg.vector_norm(shift, self.order, dim=_pixels(shift))  # type: ignore[no-any-return]

    @abc.abstractmethod
    def project(self, shift: Tensor, radius: float) -> Tensor:
        """Return the nearest point of the ball around 0. It may overwrite `shift`."""

    @abc.abstractmethod
    def direction(self, gradient: Tensor) -> Tensor:
        """Return the unit step of steepest ascent, or 0. It may overwrite the finite `gradient`."""

    @abc.abstractmethod
    def sample(self, like: Tensor, generator: torch.Generator) -> Tensor:
        """Draw uniformly from the volume of the unit ball."""


class Linf(Norm):
    """The largest change of any pixel."""

    order = torch.inf

    def project(self, shift: Tensor, radius: float) -> Tensor:
        return shift.clamp_(-radius, radius)

    def direction(self, gradient: Tensor) -> Tensor:
        return gradient.sign_()

    def sample(self, like: Tensor, generator: torch.Generator) -> Tensor:
        return like.new_empty(like.shape).uniform_(-1, 1, generator=generator)


class L2(Norm):
    """The Euclidean length."""

    order = 2

    def project(self, shift: Tensor, radius: float) -> Tensor:
        return shift * (radius / self._divisor(shift)).clamp(max=1)

    def direction(self, gradient: Tensor) -> Tensor:
        # A confident model's gradient is so small that its squares underflow.
        peak = gradient.abs().amax(_pixels(gradient), keepdim=True)
        scaled = gradient / torch.where(peak > 0, peak, 1)
        return scaled / self._divisor(scaled)

    def sample(self, like: Tensor, generator: torch.Generator) -> Tensor:
        normal = like.new_empty(like.shape).normal_(generator=generator)
        length = self._divisor(normal)
        volume = torch.empty_like(length).uniform_(generator=generator)
        return normal / length * volume ** (1 / like.shape[1:].numel())

    @staticmethod
    def _divisor(shift: Tensor) -> Tensor:
        length: Tensor = torch.linalg.vector_norm(shift, dim=_pixels(shift), keepdim=True)
        return length.clamp(min=torch.finfo(shift.dtype).tiny)


NORMS: dict[NormName, Norm] = {"linf": Linf(), "l2": L2()}


def _pixels(batch: Tensor) -> tuple[int, ...]:
    return tuple(range(1, batch.dim()))
