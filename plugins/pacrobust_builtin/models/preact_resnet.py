"""Pre-activation ResNets (He et al., 2016) for small images."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import attrs
from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.initialisation import reset_to_torch_defaults
from pacrobust_builtin.models.preactivation import preactivation_network, use_raw_shortcuts
from pacrobust_builtin.models.published import preact_resnet_keys


@attrs.frozen(kw_only=True)
class PreActResNet(pr.Model):
    """A pre-activation ResNet. Each stage after the first halves the image."""

    hidden_options: ClassVar[tuple[str, ...]] = ("shortcut",)

    widths: tuple[int, ...] = pr.option(
        (64, 128, 256, 512), "Channels in each stage; multiples of 8.", at_least=8, at_most=10**7
    )
    depths: tuple[int, ...] = pr.option(
        (2, 2, 2, 2), "Blocks in each stage.", at_least=1, at_most=2000
    )
    stem_stride: int = pr.option(1, "Stride of the first convolution.", at_least=1, at_most=2000)
    final_norm: bool = pr.option(True, "End with batch norm and ReLU before the pooling.")
    shortcut: Literal["activated", "raw"] = pr.option(
        "activated", "Input of a 1×1 shortcut: the block's first BN-ReLU, or the block's raw input."
    )

    def __attrs_post_init__(self) -> None:
        if not self.widths or len(self.widths) != len(self.depths):
            raise pr.InputError(
                f"widths has {len(self.widths)} values and depths has {len(self.depths)}. "
                "Give one of each for every stage."
            )
        if any(width % 8 for width in self.widths):  # timm would round them without a word
            raise pr.InputError(f"widths must be multiples of 8, not {list(self.widths)}.")

    def build(self, spec: pr.Spec) -> nn.Module:
        network = preactivation_network(
            spec,
            stem_width=self.widths[0],
            widths=self.widths,
            depths=self.depths,
            stem_stride=self.stem_stride,
        )
        if not self.final_norm:
            network.norm = nn.Identity()
        if self.shortcut == "raw":
            use_raw_shortcuts(network)
        reset_to_torch_defaults(network)
        return network

    def translate_keys(self, keys: Sequence[str]) -> Mapping[str, str | None]:
        return preact_resnet_keys(keys, final_norm=self.final_norm)
