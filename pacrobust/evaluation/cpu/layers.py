"""Frozen layers that are cheaper on a CPU than torch's own, in both directions."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_FEW_CHANNELS = 4
_LARGEST_MAP = 32 * 32  # on larger ones a row of the whole batch falls out of the caches
_USUAL_BATCH = 128
_ONES = (1, 1, 1)

_onednn = torch.ops.mkldnn

Linear = Callable[[Tensor], Tensor]


class FrozenBatchNorm(nn.Module):
    """Batch norm under running statistics, whose gradient is one product for each element."""

    def __init__(
        self, mean: Tensor, variance: Tensor, eps: float, weight: Tensor | None, bias: Tensor | None
    ) -> None:
        super().__init__()
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight.detach())
        shift = (0 if bias is None else bias.detach()) - mean * scale
        self.scale, self.shift = scale, shift

    def forward(self, features: Tensor) -> Tensor:
        shape = (-1, *[1] * (features.dim() - 2))
        return torch.addcmul(self.shift.view(shape), features, self.scale.view(shape))


class BatchLastConv2d(nn.Module):
    """A convolution on features that lie in memory as (height, width, image, channel).

    oneDNN takes one row of a map at a time, which on small maps is too little to keep it busy.
    Here the images are the last axis of a 3-d convolution, so that every row is a batch long and
    no tap is spent on padding. Elementwise layers keep the layout, and any other layer can read it.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer = layer
        self._packed: dict[torch.Size, tuple[Linear, Linear]] = {}

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        """Say whether oneDNN has fast kernels for a layer on this machine."""
        vectors = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        plain = (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")
        usual = plain and layer.weight.dtype == torch.float32 and not isinstance(layer.padding, str)
        return usual and layer.weight.is_cpu and vectors and torch.backends.mkldnn.is_available()

    def forward(self, features: Tensor) -> Tensor:
        size = features.shape[2:]
        transformed = torch._C._are_functorch_transforms_active()  # they know only torch's layers
        if transformed or len(size) != 2 or size.numel() > _LARGEST_MAP:
            return self.layer(features)  # type: ignore[no-any-return]
        if size not in self._packed:
            layer, weight = self.layer, self.layer.weight.detach()
            function = _convolution(weight, layer.bias, layer.padding, layer.stride, size)
            transpose = _stem_transpose if _is_strided_stem(layer) else _transpose
            self._packed[size] = function, transpose(layer, size)
        return _affine(features, *self._packed[size])


def _volume(features: Tensor) -> Tensor:
    """Return (1, channel, height, width, image), with the channels last in memory."""
    count, channels, height, width = features.shape
    if features.is_contiguous():  # torch transposes a matrix in cached blocks
        rows = features.view(count * channels, height * width).T.contiguous()
    else:
        rows = features.permute(2, 3, 0, 1).contiguous()
    return rows.view(1, height, width, count, channels).permute(0, 4, 1, 2, 3)


def _features(volume: Tensor) -> Tensor:
    return volume[0].permute(3, 0, 1, 2)


def _kernel(weight: Tensor) -> Tensor:
    return weight.detach()[..., None].clone(memory_format=torch.channels_last_3d)


def _convolution(
    weight: Tensor, bias: Tensor | None, padding: Any, stride: Any, size: Any
) -> Linear:
    geometry = ((*padding, 0), (*stride, 1), _ONES, 1)
    shape = (1, weight.shape[1], *size, _USUAL_BATCH)
    packed = _onednn._reorder_convolution_weight(_kernel(weight), *geometry, shape)
    return lambda features: _features(
        _onednn._convolution_pointwise.default(
            _volume(features), packed, bias, *geometry, "none", [], ""
        )
    )


def _transpose(layer: nn.Conv2d, size: torch.Size) -> Linear:
    padding: Any = layer.padding
    axes = zip(size, padding, layer.kernel_size, layer.stride, strict=True)
    steps, unread = zip(*(divmod(n + 2 * p - k, s) for n, p, k, s in axes), strict=True)
    geometry = ((*padding, 0), (*unread, 0), (*layer.stride, 1), _ONES, 1)
    shape = (1, layer.out_channels, steps[0] + 1, steps[1] + 1, _USUAL_BATCH)
    packed = _onednn._reorder_convolution_transpose_weight(_kernel(layer.weight), *geometry, shape)
    convolve = _onednn._convolution_transpose_pointwise.default
    return lambda gradient: _features(
        convolve(_volume(gradient), packed, None, *geometry, "none", [], "")
    )


def _is_strided_stem(layer: nn.Conv2d) -> bool:
    found = (layer.kernel_size, layer.stride, layer.padding)
    return found == ((3, 3), (2, 2), (1, 1)) and layer.in_channels <= _FEW_CHANNELS


def _stem_transpose(layer: nn.Conv2d, size: torch.Size) -> Linear:
    """An image's few channels fill few lanes of a vector, so find 2×2 blocks of pixels at once."""
    outputs, inputs = layer.weight.shape[:2]
    taps = F.pad(layer.weight.detach(), (1, 0, 1, 0)).reshape(outputs, inputs, 2, 2, 2, 2)
    weight = taps.flip(2, 4).permute(1, 3, 5, 0, 2, 4).reshape(4 * inputs, outputs, 2, 2)
    height, width = ((side + 1) // 2 for side in size)
    convolve = _convolution(weight, None, (1, 1), (1, 1), (height, width))

    def transpose(gradient: Tensor) -> Tensor:
        blocks = convolve(gradient)[:, :, 1:, 1:].unflatten(1, (inputs, 2, 2))
        # As one complex number, two neighbouring pixels are moved for the price of one.
        pairs = torch.view_as_complex(blocks.permute(0, 1, 4, 2, 5, 3)).contiguous()
        pixels = torch.view_as_real(pairs).view(-1, inputs, 2 * height, 2 * width)
        return pixels[:, :, : size[0], : size[1]]

    return transpose


class _Affine(torch.autograd.Function):
    """An affine map and the transpose of its linear part."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, function: Linear, transpose: Linear) -> Tensor:
        context.function, context.transpose = function, transpose
        return function(inputs).detach()  # autograd forbids changing a view of its own in place

    @staticmethod
    def jvp(context: Any, *tangents: Tensor) -> Tensor:
        return _linear_part(context.function)(tangents[0])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        if not torch.is_grad_enabled():
            return context.transpose(gradient), None, None
        return _affine(gradient, context.transpose, _linear_part(context.function)), None, None


def _linear_part(function: Linear) -> Linear:
    return lambda change: function(change) - function(0 * change)


def _affine(inputs: Tensor, function: Linear, transpose: Linear) -> Tensor:
    outputs: Tensor = _Affine.apply(inputs, function, transpose)
    return outputs
