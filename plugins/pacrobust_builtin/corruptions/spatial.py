"""The worst rotation and translation."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import attrs
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import affine

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Spatial(pr.Corruption):
    """Each image's worst case over a grid of rotations and translations (Engstrom et al.).

    The image turns about its centre and then moves, with bilinear interpolation and black
    corners. The grid includes the unchanged image. Rotations alone and translations alone are
    scored too, outside the mean.
    """

    degrees: float = pr.option(30.0, "The largest rotation, either way.", at_least=0, at_most=180)
    pixels: float | None = pr.option(
        None,
        "The largest translation on each axis. Unset: a tenth of the shorter side, rounded, and at "
        "least 1.",
        at_least=0,
    )
    rotations: int = pr.option(31, "Angles in the grid: an odd number.", at_least=3, at_most=361)
    translations: int = pr.option(
        5, "Translations on each axis: an odd number.", at_least=3, at_most=101
    )

    def __attrs_post_init__(self) -> None:
        if not self.rotations % 2 or not self.translations % 2:
            raise pr.InputError(
                "rotations and translations must be odd, so that the grid has the clean image."
            )

    def distortions(self, data: pr.Data, root: Path) -> list[pr.Distortion]:
        if (self.pixels or 0) >= (side := min(data.test.shape[1:])):
            raise pr.InputError(
                f"pixels = {self.pixels:g} moves an image with a side of {side} out of view. "
                "Lower it."
            )
        alone = [pr.Distortion(name, in_mean=False) for name in ("rotation", "translation")]
        return [pr.Distortion("rotation and translation"), *alone]

    def corrupt(
        self, images: Tensor, distortion: pr.Distortion, generator: torch.Generator
    ) -> Iterator[Tensor]:
        pixels = max(1, round(min(images.shape[2:]) / 10)) if self.pixels is None else self.pixels
        angles = _steps(self.degrees * (distortion.name != "translation"), self.rotations)
        shifts = _steps(pixels * (distortion.name != "rotation"), self.translations)
        yield images
        for x, y, angle in itertools.product(shifts, shifts, angles):
            if x or y or angle:
                moved = affine(images, angle, [x, y], 1.0, [0.0], InterpolationMode.BILINEAR)
                yield moved.clamp(0, 1)


def _steps(limit: float, count: int) -> list[float]:
    """Return the largest first: they break most images, which then cost nothing more."""
    half = count // 2
    return sorted(
        {limit * step / half for step in range(-half, half + 1)}, key=lambda s: (-abs(s), s)
    )
