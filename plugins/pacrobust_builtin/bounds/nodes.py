"""The operations that bounds pass through: affine maps, and ReLU."""

import functools
from collections.abc import Callable
from typing import Any, Self

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import grad


@attrs.frozen(eq=False)
class Node:
    """One operation, which treats each image by itself. `shape` is one image's output's."""

    inputs: tuple["Node", ...] = attrs.field(repr=False)
    shape: torch.Size

    def __call__(self, *features: Tensor) -> Tensor:
        raise NotImplementedError

    def converted(self, convert: Callable[[Tensor], Tensor]) -> Self:
        """Return this node with each of its constants converted."""
        fields = attrs.asdict(self, recurse=False).items()
        constants: dict[str, Any] = {k: convert(v) for k, v in fields if isinstance(v, Tensor)}
        return attrs.evolve(self, **constants)


@attrs.frozen(eq=False)
class Input(Node):
    """The images."""


@attrs.frozen(eq=False)
class Relu(Node):
    """max(x, 0)."""

    def __call__(self, *features: Tensor) -> Tensor:
        return features[0].relu()


@attrs.frozen(eq=False)
class Affine(Node):
    """W·x + b, of one input or several."""

    @property
    def offset(self) -> Tensor | None:
        """b, which broadcasts to `shape`."""
        return None

    def spread(self, *radii: Tensor) -> Tensor:
        """Return |W|·r. By default W has no negative entry and b is 0."""
        return self(*radii)

    def transpose(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Return Wᵀ·a for each row a of shape `shape`, as a tensor for each input."""
        with torch.enable_grad():
            zeros = [rows.new_zeros(len(rows), *x.shape).requires_grad_() for x in self.inputs]
            return torch.autograd.grad(self(*zeros), zeros, rows)


@attrs.frozen(eq=False)
class Layer(Affine):
    """A map with weights, whose first axis is the output's channel."""

    weight: Tensor
    bias: Tensor | None

    @functools.cached_property
    def _magnitudes(self) -> Tensor:
        return self.weight.abs()


@attrs.frozen(eq=False)
class Linear(Layer):
    """A linear layer, along the last axis."""

    @property
    def offset(self) -> Tensor | None:
        return self.bias

    def __call__(self, *features: Tensor) -> Tensor:
        return F.linear(features[0], self.weight, self.bias)

    def spread(self, *radii: Tensor) -> Tensor:
        return F.linear(radii[0], self._magnitudes)

    def transpose(self, rows: Tensor) -> tuple[Tensor, ...]:
        return (rows @ self.weight,)


@attrs.frozen(eq=False)
class Convolution(Layer):
    """A convolution over one, two or three axes, padded with zeros."""

    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    @property
    def offset(self) -> Tensor | None:
        return None if self.bias is None else self.bias.view(-1, *[1] * len(self.stride))

    def __call__(self, *features: Tensor) -> Tensor:
        return self._convolve(features[0], self.weight, self.bias)

    def spread(self, *radii: Tensor) -> Tensor:
        return self._convolve(radii[0], self._magnitudes, None)

    def transpose(self, rows: Tensor) -> tuple[Tensor, ...]:
        function = getattr(grad, f"conv{len(self.stride)}d_input")
        geometry = self.stride, self.padding, self.dilation, self.groups
        return (function((len(rows), *self.inputs[0].shape), self.weight, rows, *geometry),)

    def _convolve(self, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        function = (F.conv1d, F.conv2d, F.conv3d)[len(self.stride) - 1]
        return function(
            features, weight, bias, self.stride, self.padding, self.dilation, self.groups
        )


@attrs.frozen(eq=False)
class Scale(Affine):
    """factor·x + shift: batch norm, or arithmetic with a constant. Both broadcast to `shape`."""

    factor: Tensor
    shift: Tensor

    @property
    def offset(self) -> Tensor | None:
        return self.shift

    def __call__(self, *features: Tensor) -> Tensor:
        return torch.addcmul(self.shift, features[0], self.factor)

    def spread(self, *radii: Tensor) -> Tensor:
        return radii[0] * self.factor.abs()

    def transpose(self, rows: Tensor) -> tuple[Tensor, ...]:
        return (rows * self.factor,)


@attrs.frozen(eq=False)
class Reshape(Affine):
    """The same numbers in another shape."""

    def __call__(self, *features: Tensor) -> Tensor:
        return features[0].reshape(len(features[0]), *self.shape)

    def transpose(self, rows: Tensor) -> tuple[Tensor, ...]:
        return (rows.reshape(len(rows), *self.inputs[0].shape),)


@attrs.frozen(eq=False)
class Sum(Affine):
    """Where two branches of one shape meet, as in a skip connection."""

    def __call__(self, *features: Tensor) -> Tensor:
        return features[0] + features[1]

    def transpose(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows, rows


@attrs.frozen(eq=False)
class Route(Affine):
    """Any other linear map without negative entries: it pools, pads, slices, permutes or joins."""

    function: Callable[..., Tensor]

    def __call__(self, *features: Tensor) -> Tensor:
        return self.function(*features)


@attrs.frozen(eq=False)
class LogSoftmax(Node):
    """It changes no difference of logits, so a graph that ends in it drops it."""


@attrs.frozen(eq=False)
class Unknown(Node):
    """An operation without a rule. It is refused if the logits depend on it."""

    name: str
