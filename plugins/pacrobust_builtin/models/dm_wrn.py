"""The WideResNet of Gowal et al. (2020), Rebuffi et al. (2021) and DM-Improves-AT (2023)."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs
from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.published import dm_wrn_keys
from pacrobust_builtin.models.wrn import Wrn


@attrs.frozen(kw_only=True)
class DmWrn(Wrn):
    """A WideResNet whose strided convolutions pad only below and on the right, as in TensorFlow."""

    activation: Literal["relu", "silu"] = pr.option(
        "silu", "The activation function; `silu` is Swish."
    )

    def build(self, spec: pr.Spec) -> nn.Module:
        if spec.height % 4 or spec.width % 4:
            raise pr.InputError(
                f"dm-wrn needs sides that divide by 4, not {spec.height}×{spec.width}. Use wrn."
            )
        network: Any = super().build(spec)
        for stage in network.stages[1:]:
            block = stage.blocks[0]
            block.conv1.padding = (0, 0)
            block.conv1 = nn.Sequential(
                OrderedDict(pad=nn.ZeroPad2d((0, 1, 0, 1)), conv=block.conv1)
            )
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.01
        return network  # type: ignore[no-any-return]

    def translate_keys(self, keys: Sequence[str]) -> Mapping[str, str | None]:
        return dm_wrn_keys(keys)
