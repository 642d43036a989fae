"""The geometry of the ball that perturbations stay in."""

import attrs
import torch
from torch import Tensor

from pacrobust.config.settings import ThreatSettings


@attrs.frozen(kw_only=True)
class Threat(ThreatSettings):
    """An L∞ or L2 ball around each image, cut to the pixel range [0, 1]."""

    def size(self, perturbation: Tensor) -> Tensor:
        """Return the norm of each example's perturbation."""
        order = torch.inf if self.norm == "linf" else 2
        return torch.linalg.vector_norm(perturbation, order, dim=_pixels(perturbation))  # type: ignore[no-any-return]

    def project(self, points: Tensor, images: Tensor) -> Tensor:
        """Bring points into the ball around their images, and into the pixel range."""
        shift = points - images
        if self.norm == "linf":
            shift = shift.clamp_(-self.radius, self.radius)
        else:
            shift = shift * (self.radius / _length(shift)).clamp(max=1)
        return shift.add_(images).clamp_(0, 1)

    def direction(self, gradient: Tensor) -> Tensor:
        """Return the unit step that gains most along a gradient; zero or NaN gives no step."""
        gradient = gradient.nan_to_num(nan=0.0)
        if self.norm == "linf":
            return gradient.sign_()
        # A confident model's gradient is so small that its squares underflow.
        peak = gradient.abs().amax(_pixels(gradient), keepdim=True)
        scaled = gradient / torch.where(peak > 0, peak, 1)
        return scaled / _length(scaled)

    def sample(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """Draw a point uniformly from each image's ball, and clip it to the pixel range."""
        if self.norm == "linf":
            shift = images.new_empty(images.shape).uniform_(-1, 1, generator=generator)
        else:
            normal = images.new_empty(images.shape).normal_(generator=generator)
            length = _length(normal)
            volume = torch.empty_like(length).uniform_(generator=generator)
            shift = normal / length * volume ** (1 / images.shape[1:].numel())
        return shift.mul_(self.radius).add_(images).clamp_(0, 1)


def _pixels(images: Tensor) -> tuple[int, ...]:
    return tuple(range(1, images.dim()))


def _length(images: Tensor) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(images, dim=_pixels(images), keepdim=True)
    return length.clamp(min=torch.finfo(images.dtype).tiny)
