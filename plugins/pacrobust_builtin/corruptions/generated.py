"""Common corruptions, made from the test images themselves."""

from collections.abc import Iterator
from pathlib import Path

import attrs
import torch
from torch import Tensor

import pacrobust as pr
from pacrobust_builtin.corruptions import effects
from pacrobust_builtin.corruptions.graded import Graded

# Stored results compare by name, so other strengths need another name.
_TYPES = {
    "gaussian_noise": (effects.gaussian_noise, (0.03, 0.06, 0.1, 0.15, 0.22)),
    "shot_noise": (effects.shot_noise, (400, 120, 50, 22, 10)),
    "impulse_noise": (effects.impulse_noise, (0.01, 0.025, 0.05, 0.09, 0.15)),
    "gaussian_blur": (effects.gaussian_blur, (0.6, 0.8, 1.1, 1.4, 1.8)),
    "motion_blur": (effects.motion_blur, (2, 3, 4.5, 6, 8)),
    "zoom_blur": (effects.zoom_blur, (1.08, 1.15, 1.22, 1.3, 1.4)),
    "fog": (effects.fog, (0.1, 0.2, 0.3, 0.42, 0.55)),
    "brightness": (effects.brightness, (0.06, 0.12, 0.2, 0.3, 0.4)),
    "contrast": (effects.contrast, (0.7, 0.55, 0.4, 0.28, 0.16)),
    "elastic": (effects.elastic, (0.6, 1, 1.5, 2, 2.6)),
    "pixelate": (effects.pixelate, (0.2, 0.6, 1, 1.6, 2.5)),
    "jpeg": (effects.jpeg, (60, 40, 25, 15, 8)),
}


@attrs.frozen(kw_only=True)
class Generated(Graded):
    """Twelve types of corruption at five severities, for images of any size and channels.

    The types are gaussian_noise, shot_noise, impulse_noise, gaussian_blur, motion_blur, zoom_blur,
    fog, brightness, contrast, elastic, pixelate and jpeg. They follow Hendrycks and Dietterich's
    idea with strengths of their own, so the figures are not those of CIFAR-10-C or ImageNet-C.
    """

    def __attrs_post_init__(self) -> None:
        self.check_choice(_TYPES)

    def distortions(self, data: pr.Data, root: Path) -> list[pr.Distortion]:
        names = self.types or _TYPES
        return [pr.Distortion(name, severity) for name in names for severity in self.severities]

    def corrupt(
        self, images: Tensor, distortion: pr.Distortion, generator: torch.Generator
    ) -> Iterator[Tensor]:
        effect, strengths = _TYPES[distortion.name]
        yield effect(images, strengths[distortion.severity - 1], generator).clamp(0, 1)
