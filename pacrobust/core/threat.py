"""The threat model: the ball that perturbations stay in."""

import attrs
import torch
from torch import Tensor

from pacrobust.config.settings import ThreatSettings
from pacrobust.core.norms import NORMS


@attrs.frozen(kw_only=True)
class Threat(ThreatSettings):
    """A norm's ball around each image, cut to the pixel range [0, 1]."""

    def size(self, perturbation: Tensor) -> Tensor:
        """Return the norm of each example's perturbation."""
        return NORMS[self.norm].size(perturbation)

    def project(self, points: Tensor, images: Tensor) -> Tensor:
        """Project points onto the ball around their images, and clip them to the pixel range.

        In L1 it is one exact projection onto both, so that no radius is lost to the clip.
        """
        return NORMS[self.norm].confine(points, images, self.radius)

    def direction(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        """Return the unit step of steepest ascent. A zero or NaN gradient gives no step.

        In L1 the steepest 3% of pixels share the step. Pass the `points` that it starts from, so
        that none is spent on a pixel at 0 or 1 whose gradient points out of the range.
        """
        return NORMS[self.norm].direction(gradient.nan_to_num(nan=0.0), points)

    def sample(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """Draw a point uniformly from each image's ball, and clip it to the pixel range."""
        shift = NORMS[self.norm].sample(images, generator)
        return shift.mul_(self.radius).add_(images).clamp_(0, 1)
