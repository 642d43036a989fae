"""PreActResNet-18."""

from typing import Literal

import attrs
from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.preact_resnet import PreActResNet


@attrs.frozen(kw_only=True)
class PreActResNet18(pr.Model):
    """The pre-activation ResNet-18 of the robust overfitting literature."""

    final_norm: bool = pr.option(True, "End with batch norm and ReLU before the pooling.")
    shortcut: Literal["activated", "raw"] = pr.option(
        "activated", "What a 1×1 shortcut reads: the block's first BN-ReLU, or the block's input."
    )

    def build(self, spec: pr.Spec) -> nn.Module:
        return PreActResNet(final_norm=self.final_norm, shortcut=self.shortcut).build(spec)
