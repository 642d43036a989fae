"""Random noise: a baseline attack, and the distribution behind probabilistic robustness."""

import math
from typing import ClassVar, Literal

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.norms import require_norm


@attrs.frozen(kw_only=True)
class Noise(pr.Attack):
    """Adds one draw of noise, within the ball and the pixel range. It never calls the model."""

    is_baseline: ClassVar[bool] = True
    supports_l1: ClassVar[bool] = True

    distribution: Literal["uniform", "gaussian", "laplace"] = pr.option(
        "uniform",
        "Uniform in the ball, or Gaussian or Laplace in each pixel and projected onto the ball.",
    )
    scale: float = pr.option(
        0.5,
        "The Gaussian's σ or the Laplace's b, as a fraction of ε in L∞, of ε/√pixels in L2 and "
        "of ε/pixels in L1.",
        above=0,
    )
    boundary: Literal["clip", "inside"] = pr.option(
        "clip",
        "Uniform L∞ noise near pixel values 0 and 1: `clip` draws from the whole ball and clips, "
        "`inside` draws only from the part within [0, 1].",
        omit_if_default=True,
    )

    def __attrs_post_init__(self) -> None:
        if self.boundary == "inside" and self.distribution != "uniform":
            raise pr.InputError(
                f'boundary = "inside" is for uniform noise; {self.distribution} noise is always '
                'clipped. Set boundary = "clip".'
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
        if self.boundary == "inside":
            return _inside(images, threat, generator)
        if self.distribution == "uniform":
            return threat.sample(images, generator)
        require_norm(f"{self.distribution} noise", threat, "linf", "l2", "l1")
        scale = self.scale * threat.radius
        if threat.norm == "l2":
            scale /= math.sqrt(images.shape[1:].numel())
        elif threat.norm == "l1":
            scale /= images.shape[1:].numel()
        return threat.project(images + scale * self._standard(images, generator), images)

    def _standard(self, images: Tensor, generator: torch.Generator) -> Tensor:
        if self.distribution == "gaussian":
            return images.new_empty(images.shape).normal_(generator=generator)
        # The difference of two standard exponentials is a standard Laplace variable.
        pair = images.new_empty((2, *images.shape)).exponential_(generator=generator)
        return pair[0] - pair[1]


def _inside(images: Tensor, threat: pr.Threat, generator: torch.Generator) -> Tensor:
    if threat.norm != "linf":
        raise pr.InputError(
            'boundary = "inside" needs the L∞ norm: any other ball, cut to the pixel range, has '
            'no exact sampler. Set boundary = "clip".'
        )
    low, high = (images - threat.radius).clamp_(min=0), (images + threat.radius).clamp_(max=1)
    return low.lerp_(high, images.new_empty(images.shape).uniform_(generator=generator))
