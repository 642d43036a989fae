"""The geometry of each norm. Every tensor here is a batch, with one example in each row."""

import abc
import math
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor

from pacrobust.config.norms import NormName

_SPARSITY = 0.03  # the share of pixels that an L1 step moves
_FEWEST = 12  # pixels, in a very small image
_BASELINE = 0.9  # of the least slope among those; below 1, so that equal slopes still move
_BISECTIONS = 20
_EXPONENTS = 40  # `shortest` looks for a reach from 2⁻⁴⁰ to 2⁴⁰


class Norm(abc.ABC):
    """An Lp norm. A new one is a subclass in `NORMS`, with its name in `config/norms.py`."""

    order: ClassVar[float]

    def size(self, shift: Tensor) -> Tensor:
        """Return the norm of each example."""
        return torch.linalg.vector_norm(shift, self.order, dim=_pixels(shift))  # type: ignore[no-any-return]

    @abc.abstractmethod
    def project(self, shift: Tensor, radius: float | Tensor) -> Tensor:
        """Return the nearest point of the ball around 0. It may overwrite `shift`."""

    def shortest(self, gradient: Tensor, gain: Tensor, images: Tensor) -> Tensor:
        """Return the least shift within the pixel range whose product with `gradient` is `gain`.

        Where no shift gains as much, it is one that gains the most.
        """
        peak = gradient.abs().amax(_pixels(gradient), keepdim=True)
        peak = torch.where(peak > 0, peak, 1)
        slopes = gradient.abs() / peak
        room = torch.where(gradient > 0, 1 - images, images).mul_(slopes > 0)
        lengths = _bisect(
            lambda exponent: self._within_reach(slopes, room, exponent.exp2()),
            lambda lengths: (lengths * slopes).sum(_pixels(slopes), keepdim=True),
            gain.view(peak.shape).clamp(min=0) / peak,
            most=torch.full_like(peak, _EXPONENTS),
            least=torch.full_like(peak, -_EXPONENTS),
        )
        return lengths.copysign(gradient)

    @abc.abstractmethod
    def _within_reach(self, slopes: Tensor, room: Tensor, reach: Tensor) -> Tensor:
        """Return how far each pixel moves in a best shift. It grows with `reach` up to `room`."""

    def confine(self, points: Tensor, images: Tensor, radius: float | Tensor) -> Tensor:
        """Bring points into the ball around their images and into the pixel range."""
        return self.project(points - images, radius).add_(images).clamp_(0, 1)

    @abc.abstractmethod
    def direction(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        """Return a unit step of ascent from `points`, or 0. It may overwrite the gradient."""

    @abc.abstractmethod
    def sample(self, like: Tensor, generator: torch.Generator) -> Tensor:
        """Draw uniformly from the volume of the unit ball."""


class Linf(Norm):
    """The largest change of any pixel."""

    order = torch.inf

    def project(self, shift: Tensor, radius: float | Tensor) -> Tensor:
        return shift.clamp_(-radius, radius)  # type: ignore[arg-type]

    def direction(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        return gradient.sign_()

    def _within_reach(self, slopes: Tensor, room: Tensor, reach: Tensor) -> Tensor:
        return room.minimum(reach)

    def sample(self, like: Tensor, generator: torch.Generator) -> Tensor:
        return like.new_empty(like.shape).uniform_(-1, 1, generator=generator)


class L2(Norm):
    """The Euclidean length."""

    order = 2

    def project(self, shift: Tensor, radius: float | Tensor) -> Tensor:
        return shift * (radius / self._divisor(shift)).clamp(max=1)

    def direction(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        # A confident model's gradient is so small that its squares underflow.
        peak = gradient.abs().amax(_pixels(gradient), keepdim=True)
        scaled = gradient / torch.where(peak > 0, peak, 1)
        return scaled / self._divisor(scaled)

    def _within_reach(self, slopes: Tensor, room: Tensor, reach: Tensor) -> Tensor:
        return (slopes * reach).clamp_(max=room)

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

    def project(self, shift: Tensor, radius: float | Tensor) -> Tensor:
        return _shrink(shift.abs(), shift.abs(), radius).copysign(shift)

    def confine(self, points: Tensor, images: Tensor, radius: float | Tensor) -> Tensor:
        """Project onto the intersection of ball and pixel range (Croce and Hein, 2021).

        Clipping after a projection would throw away much of the radius.
        """
        shift = points - images
        room = points.clamp(0, 1).sub_(images).abs_()
        return _shrink(shift.abs(), room, radius).copysign(shift).add_(images).clamp_(0, 1)

    def direction(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        """Share the step among the steepest pixels by slope: one alone would soon reach 0 or 1."""
        if points is not None:
            gradient = gradient.masked_fill_(torch.where(gradient > 0, points >= 1, points <= 0), 0)
        slopes = gradient.flatten(1)
        count = max(math.ceil(_SPARSITY * slopes.shape[1]), min(_FEWEST, slopes.shape[1]))
        top, steepest = slopes.abs().topk(count, sorted=False)
        peak = top.amax(1, keepdim=True)
        top = top / torch.where(peak > 0, peak, 1)
        excess = top - _BASELINE * top.amin(1, keepdim=True)
        total = excess.sum(1, keepdim=True)
        shares = (excess / torch.where(total > 0, total, 1)).copysign(slopes.gather(1, steepest))
        return torch.zeros_like(slopes).scatter_(1, steepest, shares).view(gradient.shape)

    def _within_reach(self, slopes: Tensor, room: Tensor, reach: Tensor) -> Tensor:
        return (slopes * reach).floor_().clamp_(max=room)

    def sample(self, like: Tensor, generator: torch.Generator) -> Tensor:
        # The first d of d + 1 exponentials, over their sum, are uniform under the simplex.
        drawn = like.new_empty(len(like), like.shape[1:].numel() + 1)
        drawn.exponential_(generator=generator)
        lengths = (drawn[:, 1:] / drawn.sum(1, keepdim=True)).view(like.shape)
        return like.new_empty(like.shape).uniform_(-1, 1, generator=generator).sign_().mul_(lengths)


NORMS: dict[NormName, Norm] = {"linf": Linf(), "l2": L2(), "l1": L1()}


def _shrink(lengths: Tensor, room: Tensor, radius: float | Tensor) -> Tensor:
    """Return clip(lengths − λ, 0, room) for each example's least λ ≥ 0 that sums to ≤ radius."""
    pixels, zero = _pixels(lengths), lengths.new_zeros(())
    longest = lengths.detach().amax(pixels, keepdim=True)
    return _bisect(
        lambda threshold: (lengths - threshold).clamp_(zero, room),
        lambda kept: kept.sum(pixels, keepdim=True),
        radius,
        most=torch.zeros_like(longest),
        least=longest,
    )


def _bisect(
    family: Callable[[Tensor], Tensor],
    total: Callable[[Tensor], Tensor],
    target: Tensor | float,
    *,
    most: Tensor,
    least: Tensor,
) -> Tensor:
    """Return each example's member of a monotone family whose linear `total` is the target.

    A fixed number of bisections needs no sort and no device sync. The chord between the last
    bracket's ends then meets the target to rounding. A target beyond an end gives that end.
    """
    with torch.no_grad():
        for _ in range(_BISECTIONS):
            middle = most.lerp(least, 0.5)
            above = total(family(middle)) > target
            most, least = torch.where(above, middle, most), torch.where(above, least, middle)
    more, less = family(most), family(least)
    high, low = total(more), total(less)
    share = (target - low) / (high - low).clamp(min=torch.finfo(low.dtype).tiny)
    return less.lerp(more, torch.where(high > target, share.clamp(min=0), 1))


def _pixels(batch: Tensor) -> tuple[int, ...]:
    return tuple(range(1, batch.dim()))
