"""The pre-activation network behind the PreActResNets and the wide ResNets."""

from collections.abc import Sequence
from typing import Any

from torch import nn

import pacrobust as pr


def preactivation_network(
    spec: pr.Spec,
    *,
    stem_width: int,
    widths: Sequence[int],
    depths: Sequence[int],
    stem_stride: int = 1,
    activation: str = "relu",
) -> Any:
    """Return timm's `ResNetV2` with a 3×3 stem, no pooling after it, and a linear head."""
    from timm.layers import ClassifierHead, create_conv2d
    from timm.models.resnetv2 import ResNetV2

    network = ResNetV2(
        layers=list(depths),
        channels=tuple(widths),
        stem_chs=stem_width,
        output_stride=2 ** (len(widths) + 2),  # any lower, and timm dilates instead of striding
        basic=True,
        bottle_ratio=1.0,
        act_layer=activation,
        norm_layer=nn.BatchNorm2d,
        conv_layer=create_conv2d,
    )
    network.stem = nn.Sequential()
    network.stem.conv = nn.Conv2d(spec.channels, stem_width, 3, stem_stride, padding=1, bias=False)
    network.head = ClassifierHead(widths[-1], spec.classes)
    return network
