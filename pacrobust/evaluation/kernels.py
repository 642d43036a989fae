"""Frozen layers whose input gradient is cheaper on a CPU than the one that torch computes."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_FEW_CHANNELS = 4

Linear = Callable[[Tensor], Tensor]


class FrozenNorm(nn.Module):
    """Batch norm under running statistics, whose gradient is one product for each element."""

    def __init__(
        self, mean: Tensor, variance: Tensor, eps: float, weight: Tensor | None, bias: Tensor | None
    ) -> None:
        super().__init__()
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight.detach())
        self.scale, self.shift = scale, (0 if bias is None else bias.detach()) - mean * scale
        self.zeros, self.halves = torch.zeros_like(scale), torch.full_like(scale, 0.5)

    def forward(self, features: Tensor) -> Tensor:
        return _affine(features, lambda x: self._scaled(x, self.shift), self._scaled)

    def _scaled(self, features: Tensor, shift: Tensor | None = None) -> Tensor:
        # Batch norm's own kernel, dividing by √(½ + ½), is faster than a broadcast product.
        return F.batch_norm(features, self.zeros, self.halves, self.scale, shift, eps=0.5)


class StridedStem(nn.Module):
    """A convolution of stride 2 on an image's few channels.

    Its gradient fills few lanes of a vector. Here it is a convolution of stride 1 with a channel
    for each of the four positions in a 2×2 block, which are then interleaved.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer = layer
        outputs, inputs, size, _ = layer.weight.shape
        self.taps = (size + 1) // 2
        even = F.pad(layer.weight.detach(), (0, 1, 0, 1))
        blocks = even.reshape(outputs, inputs, self.taps, 2, self.taps, 2).flip(2, 4)
        weight = blocks.permute(1, 3, 5, 0, 2, 4).reshape(4 * inputs, outputs, self.taps, self.taps)
        self.transposed = weight.contiguous(memory_format=torch.channels_last)

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        """Say whether a layer is such a stem, with an odd square kernel and the usual padding."""
        size = layer.kernel_size[0]
        found = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
        usual = ((size, size), (2, 2), (size // 2, size // 2), (1, 1), 1)
        narrow = layer.in_channels <= _FEW_CHANNELS and layer.padding_mode == "zeros"
        return found == usual and narrow and size % 2 == 1 and size > 1

    def forward(self, images: Tensor) -> Tensor:
        (height, width), margin = images.shape[2:], self.taps - 1

        def transpose(gradient: Tensor) -> Tensor:
            blocks = F.conv2d(gradient, self.transposed, padding=margin).contiguous()
            padded = F.pixel_shuffle(blocks, 2)
            return padded[:, :, margin : margin + height, margin : margin + width]

        return _affine(images, self.layer, transpose)


class _Affine(torch.autograd.Function):
    """An affine map and the transpose of its linear part. An attack may use `torch.func` on it."""

    generate_vmap_rule = True

    @staticmethod
    def forward(inputs: Tensor, function: Linear, transpose: Linear) -> Tensor:
        return function(inputs)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, context.function, context.transpose = inputs

    @staticmethod
    def jvp(context: Any, *tangents: Tensor) -> Tensor:
        change: Tensor = context.function(tangents[0]) - context.function(0 * tangents[0])
        return change

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transpose(gradient), None, None


def _affine(inputs: Tensor, function: Linear, transpose: Linear) -> Tensor:
    outputs: Tensor = _Affine.apply(inputs, function, transpose)
    return outputs
