"""Corruptions of a batch. Random numbers are drawn on the CPU, so every device gets the same."""

import io
import math

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Generator, Tensor


def gaussian_noise(images: Tensor, std: float, generator: Generator) -> Tensor:
    """Add normal noise."""
    return images + std * torch.randn(images.shape, generator=generator).to(images)


def shot_noise(images: Tensor, photons: float, generator: Generator) -> Tensor:
    """Count photons, of which white has so many on average."""
    return torch.poisson(images.cpu() * photons, generator).to(images) / photons


def impulse_noise(images: Tensor, share: float, generator: Generator) -> Tensor:
    """Set a share of the values to 0 or 1."""
    draw = torch.rand(images.shape, generator=generator).to(images)
    return torch.where(draw < share, (draw < share / 2).to(images), images)


def gaussian_blur(images: Tensor, std: float, _generator: Generator) -> Tensor:
    """Blur with a standard deviation in `unit`s."""
    std *= unit(images)
    reach = math.ceil(3 * std)
    weights = torch.arange(-reach, reach + 1).div(std).square().div(-2).softmax(0).to(images)
    planes = F.pad(images.flatten(0, 1)[:, None], [reach] * 4, mode="replicate")
    planes = F.conv2d(F.conv2d(planes, weights.view(1, 1, -1, 1)), weights.view(1, 1, 1, -1))
    return planes.reshape(images.shape)


def motion_blur(images: Tensor, length: float, generator: Generator) -> Tensor:
    """Average along a line of a length in `unit`s, in each image's own direction."""
    angle = math.pi * torch.rand(len(images), 1, 1, generator=generator)
    path = torch.stack([angle.cos(), angle.sin()], -1).to(images) * length * unit(images)
    return _smeared(images, -path / 2, path / 2, length * unit(images))


def zoom_blur(images: Tensor, zoom: float, _generator: Generator) -> Tensor:
    """Average over magnifications from 1 to `zoom`."""
    shift = _pixels(images) * (1 / zoom - 1)
    return _smeared(images, 0 * shift, shift, (1 - 1 / zoom) * max(images.shape[2:]) / 2)


def fog(images: Tensor, density: float, generator: Generator) -> Tensor:
    """Blend towards white, by `density` on average and in clouds."""
    clouds = sum(_field(images, 1, cells, generator) / cells for cells in (2, 4, 8))
    return images + (1 - images) * (density * (1 + torch.as_tensor(clouds))).clamp(0, 1)


def brightness(images: Tensor, rise: float, _generator: Generator) -> Tensor:
    """Add to every value."""
    return images + rise


def contrast(images: Tensor, factor: float, _generator: Generator) -> Tensor:
    """Scale each channel about its mean."""
    mean = images.mean((2, 3), keepdim=True)
    return mean + factor * (images - mean)


def elastic(images: Tensor, reach: float, generator: Generator) -> Tensor:
    """Move pixels along a smooth random field, by up to about `reach` `unit`s on each axis."""
    field = _field(images, 2, 6, generator).permute(0, 2, 3, 1)
    return _displaced(images, field * reach * unit(images))


def pixelate(images: Tensor, block: float, _generator: Generator) -> Tensor:
    """Average over blocks whose mean side is a pixel plus `block` 32nds of the shorter side."""
    width = 1 + block * min(images.shape[2:]) / 32
    rows, columns = (_block_means(side, width).to(images) for side in images.shape[2:])
    return rows @ images @ columns


def jpeg(images: Tensor, quality: float, _generator: Generator) -> Tensor:
    """Compress at this quality: in colour if there are three channels, and else each alone."""
    levels = images.mul(255).round().byte().cpu()
    colour = images.shape[1] == 3
    pictures = (levels.permute(0, 2, 3, 1) if colour else levels.flatten(0, 1)).numpy()
    decoded = torch.from_numpy(np.stack([_recoded(each, int(quality)) for each in pictures]))
    return (decoded.permute(0, 3, 1, 2) if colour else decoded.view(images.shape)).to(images) / 255


def unit(images: Tensor) -> float:
    """Return a length in pixels: 1/32 of the shorter side, and at least half a pixel."""
    return max(0.5, min(images.shape[2:]) / 32)


def _recoded(pixels: NDArray[np.uint8], quality: int) -> NDArray[np.uint8]:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    with Image.open(file) as picture:
        return np.asarray(picture)


def _block_means(side: int, width: float) -> Tensor:
    """Return the symmetric matrix that gives each place the mean of its block."""
    block = torch.arange(side) * max(1, int(side / width)) // side
    together = (block[:, None] == block).float()
    return together / together.sum(1, keepdim=True)


def _smeared(images: Tensor, start: Tensor, end: Tensor, length: float) -> Tensor:
    """Average over the shifts from `start` to `end`, at least once a pixel of that `length`."""
    steps = np.linspace(0, 1, max(5, math.ceil(length) + 1)).tolist()
    views = (_displaced(images, start.lerp(end, step)) for step in steps)
    return sum(views, torch.zeros_like(images)) / len(steps)


def _field(images: Tensor, channels: int, cells: int, generator: Generator) -> Tensor:
    """Interpolate a coarse grid of uniform numbers in [−1, 1]."""
    knots = 2 * torch.rand(len(images), channels, cells, cells, generator=generator) - 1
    return F.interpolate(knots.to(images), images.shape[2:], mode="bicubic", align_corners=True)


def _pixels(images: Tensor) -> Tensor:
    """Return each pixel's (x, y), counted from the centre."""
    y, x = (torch.arange(side).to(images) - (side - 1) / 2 for side in images.shape[2:])
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)


def _displaced(images: Tensor, shift: Tensor) -> Tensor:
    """Read each pixel from so many pixels away in (x, y). The border repeats."""
    half = images.new_tensor([images.shape[3], images.shape[2]]) / 2
    grid = ((_pixels(images) + shift) / half).expand(len(images), -1, -1, -1)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)
