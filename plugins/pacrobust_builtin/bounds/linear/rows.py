"""Linear functions of a node's output, one a row, and how they pass back through affine nodes."""

import functools
from typing import TypeGuard

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

from pacrobust_builtin.bounds.nodes import Affine, Convolution, Linear, Node, Scale, Sum


def channels_last(features: Tensor) -> Tensor:
    """Return feature maps with each pixel's channels side by side, as `pick` reads them."""
    return (
        features.contiguous(memory_format=torch.channels_last) if features.dim() == 4 else features
    )


@attrs.frozen(eq=False)
class Rows:
    """Coefficients for every feature of `node`. Row i is about the image `owners[i]`."""

    node: Node
    values: Tensor = attrs.field(converter=channels_last)
    owners: Tensor

    def pick(self, features: Tensor) -> Tensor:
        """Return the features that the coefficients multiply, from a batch of the node's shape."""
        if features.dim() != 4:
            return features.index_select(0, self.owners)
        return features.movedim(1, -1).index_select(0, self.owners).movedim(-1, 1)

    def before(self, node: Affine) -> list["Rows"]:
        """Return the same functions of each of the node's inputs, without its offset."""
        parts = zip(node.inputs, node.transpose(self.values), strict=True)
        return [Rows(source, values, self.owners) for source, values in parts]

    def dense(self) -> "Rows":
        return self

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.node, self.dense().values + other.dense().values, self.owners)


@attrs.frozen(eq=False)
class Patches(Rows):
    """Coefficients within one neuron's receptive field in a feature map, and 0 beyond its edge.

    Row i's patch has its first corner at `places[i] · stride − padding`.
    """

    places: Tensor
    stride: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (0, 0)

    def pick(self, features: Tensor) -> Tensor:
        count, channels, *sides = self.values.shape
        picked = features.movedim(1, -1).reshape(-1, channels).index_select(0, self._pixels)
        return picked.view(count, *sides, channels).movedim(-1, 1)

    def before(self, node: Affine) -> list[Rows]:
        if isinstance(node, Sum):
            return [attrs.evolve(self, node=source) for source in node.inputs]
        if isinstance(node, Scale) and node.factor.shape[-2:].numel() == 1:
            return [attrs.evolve(self, node=node.inputs[0], values=self.values * node.factor)]
        if not _is_planar(node):
            return self.dense().before(node)
        values = F.conv_transpose2d(
            self.values, node.weight, None, node.stride, 0, 0, node.groups, node.dilation
        )
        return [self.widened(node, values)]

    def widened(self, node: Convolution, values: Tensor) -> Rows:
        """Return the rows of a convolution's input, from coefficients that reach its padding."""
        stride = tuple(a * b for a, b in zip(self.stride, node.stride, strict=True))
        steps = zip(self.padding, node.stride, node.padding, strict=True)
        padding = tuple(ours * step + theirs for ours, step, theirs in steps)
        new = Patches(node.inputs[0], values, self.owners, self.places, stride, padding)
        if any(node.padding):
            down, across = (inside == line for line, inside in new._lines)
            new.values.mul_((down[:, None, :, None] & across[:, None, None, :]).to(values.dtype))
        return new if values.shape[1:].numel() < new.node.shape.numel() else new.dense()

    def dense(self) -> Rows:
        count, (channels, *sides) = len(self.values), self.node.shape
        values = self.values.new_zeros(count, *sides, channels)
        pixels = self._pixels_in(torch.arange(count, device=values.device))
        patches = self.values.movedim(1, -1).reshape(-1, channels)
        values.view(-1, channels).index_add_(0, pixels, patches)
        return Rows(self.node, values.movedim(-1, 1), self.owners)

    def __add__(self, other: Rows) -> Rows:
        if not isinstance(other, Patches) or other.stride != self.stride:
            return self.dense() + other
        padding = tuple(map(max, self.padding, other.padding))
        reach = tuple(map(max, self._reach, other._reach))
        values = self._padded(padding, reach) + other._padded(padding, reach)
        return attrs.evolve(self, values=values, padding=padding)

    @property
    def _reach(self) -> list[int]:
        return [side - self.padding[axis] for axis, side in enumerate(self.values.shape[2:])]

    def _padded(self, padding: tuple[int, ...], reach: tuple[int, ...]) -> Tensor:
        ends = [(padding[i] - self.padding[i], reach[i] - self._reach[i]) for i in (1, 0)]
        return F.pad(self.values, [*ends[0], *ends[1]])

    @functools.cached_property
    def _lines(self) -> list[tuple[Tensor, Tensor]]:
        """For each axis, the patches' coordinates, and the nearest ones within the map."""
        lines = []
        for axis, reach in enumerate(self._reach):
            steps = torch.arange(-self.padding[axis], reach, device=self.places.device)
            line = steps.add(self.places[:, axis, None], alpha=self.stride[axis])
            lines.append((line, line.clamp(0, self.node.shape[1 + axis] - 1)))
        return lines

    @functools.cached_property
    def _pixels(self) -> Tensor:
        return self._pixels_in(self.owners)

    def _pixels_in(self, maps: Tensor) -> Tensor:
        (_, down), (_, across), (_, height, width) = *self._lines, self.node.shape
        return (((maps[:, None] * height + down) * width)[..., None] + across[:, None]).flatten()


def neurons(node: Node, owners: Tensor, indices: Tensor, signs: Tensor) -> Rows:
    """Return the functions ± one output of a node. A layer's own rows are read off its weights."""
    if isinstance(node, Linear) and len(node.shape) == 1:
        return Rows(node.inputs[0], node.weight[indices].mul_(signs[:, None]), owners)
    if len(node.shape) != 3:
        values = signs.new_zeros(len(signs), node.shape.numel())
        values.scatter_(1, indices[:, None], signs[:, None])
        return Rows(node, values.view(-1, *node.shape), owners)
    channels, height, width = node.shape
    channel, places = indices // (height * width), indices % (height * width)
    values = signs.new_zeros(len(signs), channels).scatter_(1, channel[:, None], signs[:, None])
    places = torch.stack([places // width, places % width], 1)
    units = Patches(node, values[..., None, None], owners, places)
    if not (_is_planar(node) and node.groups == 1 and node.dilation == (1, 1)):
        return units
    kernels = node.weight.movedim(1, -1).contiguous().index_select(0, channel).movedim(-1, 1)
    return units.widened(node, kernels.mul_(signs.view(-1, 1, 1, 1)))


def _is_planar(node: Node) -> TypeGuard[Convolution]:
    return isinstance(node, Convolution) and len(node.stride) == 2
