"""PreActResNet-18."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import attrs
from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.preact_resnet import PreActResNet
from pacrobust_builtin.models.published import preact_resnet_keys


@attrs.frozen(kw_only=True)
class PreActResNet18(pr.Model):
    """The pre-activation ResNet-18 of the robust overfitting literature."""

    hidden_options: ClassVar[tuple[str, ...]] = ("shortcut",)

    final_norm: bool = pr.option(True, "End with batch norm and ReLU before the pooling.")
    shortcut: Literal["activated", "raw"] = pr.option(
        "activated", "Input of a 1×1 shortcut: the block's first BN-ReLU, or the block's raw input."
    )

    def build(self, spec: pr.Spec) -> nn.Module:
        return PreActResNet(final_norm=self.final_norm, shortcut=self.shortcut).build(spec)

    def translate_keys(self, keys: Sequence[str]) -> Mapping[str, str | None]:
        return preact_resnet_keys(keys, final_norm=self.final_norm)
