"""Random noise: a baseline attack, and the distribution behind probabilistic robustness."""

import math
from typing import Literal

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Noise(pr.Attack):
    """Adds one draw of noise, clipped to the ball and the pixel range. It never calls the model."""

    distribution: Literal["uniform", "gaussian", "laplace"] = pr.option(
        "uniform", "Uniform over the ball's volume, or independent in each pixel and clipped."
    )
    scale: float = pr.option(
        0.5,
        "The Gaussian's σ or the Laplace's b: a share of the radius, or of radius/√pixels in L2.",
        above=0,
    )

    def perturb(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
        objective: pr.Objective | None = None,
        stop_early: bool = False,
    ) -> Tensor:
        if self.distribution == "uniform":
            return threat.sample(images, generator)
        scale = self.scale * threat.radius
        if threat.norm == "l2":
            scale /= math.sqrt(images.shape[1:].numel())
        return threat.project(images + scale * self._standard(images, generator), images)

    def _standard(self, images: Tensor, generator: torch.Generator) -> Tensor:
        if self.distribution == "gaussian":
            return images.new_empty(images.shape).normal_(generator=generator)
        # The difference of two standard exponentials is a standard Laplace variable.
        pair = images.new_empty((2, *images.shape)).exponential_(generator=generator)
        return pair[0] - pair[1]
