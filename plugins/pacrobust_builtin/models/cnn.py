"""A plain convolutional network, which bounds pass through well."""

import attrs
from torch import nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Cnn(pr.Model):
    """Convolutions and then linear layers, with a ReLU after each but the last."""

    channels: tuple[int, ...] = pr.option(
        (16, 32), "Output channels of each convolution.", at_least=1, at_most=10**5
    )
    strides: tuple[int, ...] | None = pr.option(
        None, "The stride of each convolution. Unset: 2 for all.", at_least=1
    )
    kernel: int = pr.option(
        4, "The side of every kernel. The padding is (kernel − 1) // 2.", at_least=1, at_most=10**3
    )
    widths: tuple[int, ...] = pr.option(
        (128,), "Units in each hidden linear layer.", at_least=1, at_most=10**7
    )
    batch_norm: bool = pr.option(False, "Put batch norm before every ReLU.")

    def __attrs_post_init__(self) -> None:
        if self.strides is not None and len(self.strides) != len(self.channels):
            raise pr.InputError(
                f"There are {len(self.strides)} strides for {len(self.channels)} convolutions. "
                "Give one for each entry of channels."
            )

    def build(self, spec: pr.Spec) -> nn.Module:
        network, size, sides = nn.Sequential(), spec.channels, (spec.height, spec.width)
        padding, strides = (self.kernel - 1) // 2, self.strides or [2] * len(self.channels)
        for channels, stride in zip(self.channels, strides, strict=True):
            network.append(nn.Conv2d(size, channels, self.kernel, stride, padding))
            network.extend(self._activation(nn.BatchNorm2d(channels)))
            height, width = ((side + 2 * padding - self.kernel) // stride + 1 for side in sides)
            size, sides = channels, (height, width)
            if min(sides) < 1:
                raise pr.InputError(
                    f"These convolutions leave nothing of a {spec.height}×{spec.width} image. "
                    "Use fewer of them, smaller strides or an odd kernel."
                )
        network.append(nn.Flatten())
        size *= sides[0] * sides[1]
        for units in self.widths:
            network.extend([nn.Linear(size, units), *self._activation(nn.BatchNorm1d(units))])
            size = units
        return network.append(nn.Linear(size, spec.classes))

    def _activation(self, norm: nn.Module) -> list[nn.Module]:
        return [norm, nn.ReLU()] if self.batch_norm else [nn.ReLU()]
