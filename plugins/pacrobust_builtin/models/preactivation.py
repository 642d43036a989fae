"""The pre-activation network behind the PreActResNets and the wide ResNets."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

import pacrobust as pr


def preactivation_network(
    spec: pr.Spec,
    *,
    stem_width: int,
    widths: Sequence[int],
    depths: Sequence[int],
    stem_stride: int = 1,
    activation: str = "relu",
) -> nn.Module:
    """Return timm's `ResNetV2` with a 3×3 stem, no pooling after it, and a linear head."""
    from timm.layers.classifier import ClassifierHead
    from timm.layers.create_conv2d import create_conv2d
    from timm.models.resnetv2 import ResNetV2

    network = ResNetV2(
        layers=list(depths),
        channels=tuple(widths),
        stem_chs=stem_width,
        output_stride=2 ** (len(widths) + 2),  # any lower, and timm dilates instead of striding
        basic=True,
        bottle_ratio=1.0,
        act_layer={"relu": nn.ReLU, "silu": nn.SiLU}[activation],
        norm_layer=nn.BatchNorm2d,
        conv_layer=create_conv2d,
    )
    network.stem = nn.Sequential()
    network.stem.conv = nn.Conv2d(spec.channels, stem_width, 3, stem_stride, padding=1, bias=False)
    network.head = ClassifierHead(widths[-1], spec.classes)
    return network


def use_raw_shortcuts(network: Any) -> None:
    """Make each 1×1 shortcut read its block's input. The weights keep their names."""
    for stage in network.stages:
        if stage.blocks[0].downsample is not None:
            stage.blocks[0] = _RawShortcutBlock(stage.blocks[0])


class _RawShortcutBlock(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.downsample = block.downsample
        self.norm1, self.conv1 = block.norm1, block.conv1
        self.norm2, self.conv2 = block.norm2, block.conv2

    def forward(self, features: Tensor) -> Tensor:
        residual: Tensor = self.conv2(self.norm2(self.conv1(self.norm1(features))))
        shortcut: Tensor = self.downsample(features)
        return residual + shortcut
