"""The network of certified training's benchmarks (Shi et al., 2021; CTBench)."""

import attrs
from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.cnn import Cnn


@attrs.frozen(kw_only=True)
class Cnn7(pr.Model):
    """Five 3×3 convolutions and two linear layers, with batch norm before every ReLU."""

    def build(self, spec: pr.Spec) -> nn.Module:
        channels, strides = (64, 64, 128, 128, 128), (1, 1, 2, 1, 1)
        layout = Cnn(channels=channels, strides=strides, kernel=3, widths=(512,), batch_norm=True)
        return layout.build(spec)
