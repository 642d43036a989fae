"""The geometry of each norm. Every tensor here is a batch, with one example in each row."""

import abc
import math
from typing import ClassVar

import torch
from torch import Tensor

from pacrobust.config.norms import NormName

_SPARSITY = 0.01  # the share of pixels that an L1 step moves
_BISECTIONS = 20


class Norm(abc.ABC):
    """An Lp norm. A new one is a subclass in `NORMS`, with its name in `config/norms.py`."""

    order: ClassVar[float]

    def size(self, shift: Tensor) -> Tensor:
        """Return the norm of each example."""
        return torch.linalg.vector_norm(shift, self.order, dim=_pixels(shift))  # type: ignore[no-any-return]

    @abc.abstractmethod
    def project(self, shift: Tensor, radius: float) -> Tensor:
        """Return the nearest point of the ball around 0. It may overwrite `shift`."""

    def confine(self, points: Tensor, images: Tensor, radius: float) -> Tensor:
        """Bring points into the ball around their images and into the pixel range."""
        return self.project(points - images, radius).add_(images).clamp_(0, 1)

    @abc.abstractmethod
    def direction(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        """Return a unit step of ascent from `points`, or 0. It may overwrite the finite gradient."""

    @abc.abstractmethod
    def sample(self, like: Tensor, generator: torch.Generator) -> Tensor:
        """Draw uniformly from the volume of the unit ball."""


class Linf(Norm):
    """The largest change of any pixel."""

    order = torch.inf

    def project(self, shift: Tensor, radius: float) -> Tensor:
        return shift.clamp_(-radius, radius)

    def direction(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        return gradient.sign_()

    def sample(self, like: Tensor, generator: torch.Generator) -> Tensor:
        return like.new_empty(like.shape).uniform_(-1, 1, generator=generator)


class L2(Norm):
    """The Euclidean length."""

    order = 2

    def project(self, shift: Tensor, radius: float) -> Tensor:
        return shift * (radius / self._divisor(shift)).clamp(max=1)

    def direction(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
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


class L1(Norm):
    """The sum of all pixels' changes."""

    order = 1

    def project(self, shift: Tensor, radius: float) -> Tensor:
        return _shrink(shift.abs(), shift.abs(), radius).copysign(shift)

    def confine(self, points: Tensor, images: Tensor, radius: float) -> Tensor:
        """Project onto the intersection of ball and pixel range (Croce and Hein, 2021).

        Clipping after a projection would throw away much of the radius.
        """
        shift = points - images
        room = points.clamp(0, 1).sub_(images).abs_()
        return _shrink(shift.abs(), room, radius).copysign(shift).add_(images).clamp_(0, 1)

    def direction(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        """Share the step among the steepest pixels: one alone would soon reach 0 or 1."""
        if points is not None:
            gradient = gradient.masked_fill_(torch.where(gradient > 0, points >= 1, points <= 0), 0)
        slopes = gradient.flatten(1)
        steepest = slopes.abs().topk(math.ceil(_SPARSITY * slopes.shape[1]), sorted=False).indices
        signs = slopes.gather(1, steepest).sign_()
        shares = signs / signs.abs().sum(1, keepdim=True).clamp_(min=1)
        return torch.zeros_like(slopes).scatter_(1, steepest, shares).view(gradient.shape)

    def sample(self, like: Tensor, generator: torch.Generator) -> Tensor:
        # The first d of d + 1 exponentials, over their sum, are uniform under the simplex.
        drawn = like.new_empty(len(like), like.shape[1:].numel() + 1)
        drawn.exponential_(generator=generator)
        lengths = (drawn[:, 1:] / drawn.sum(1, keepdim=True)).view(like.shape)
        return like.new_empty(like.shape).uniform_(-1, 1, generator=generator).sign_().mul_(lengths)


NORMS: dict[NormName, Norm] = {"linf": Linf(), "l2": L2(), "l1": L1()}


def _shrink(lengths: Tensor, room: Tensor, radius: float) -> Tensor:
    """Return clip(lengths − λ, 0, room) for each example's least λ ≥ 0 that sums to ≤ radius.

    The sum is piecewise linear in λ. A fixed number of bisections, which needs no sort and no
    device sync, brackets λ to float32's precision, and the chord between the ends spends the rest.
    """
    pixels, zero = _pixels(lengths), lengths.new_zeros(())

    def kept(threshold: Tensor) -> Tensor:
        return (lengths - threshold).clamp_(zero, room)

    with torch.no_grad():
        width = lengths.amax(pixels, keepdim=True)
        low, high = torch.zeros_like(width), width
        for _ in range(_BISECTIONS):
            middle = low.lerp(high, 0.5)
            outside = kept(middle).sum(pixels, keepdim=True) > radius
            low, high = torch.where(outside, middle, low), torch.where(outside, high, middle)
    more, less = kept(low), kept(high)
    most, least = more.sum(pixels, keepdim=True), less.sum(pixels, keepdim=True)
    share = (radius - least) / (most - least).clamp(min=torch.finfo(lengths.dtype).tiny)
    return less.lerp(more, torch.where(most > radius, share, 1))


def _pixels(batch: Tensor) -> tuple[int, ...]:
    return tuple(range(1, batch.dim()))
