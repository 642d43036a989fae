"""Wide residual networks (Zagoruyko and Komodakis, 2016)."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import attrs
from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.initialisation import reset_to_he_normal
from pacrobust_builtin.models.preactivation import preactivation_network
from pacrobust_builtin.models.published import wrn_keys


@attrs.frozen(kw_only=True)
class Wrn(pr.Model):
    """WRN-depth-width: three stages of pre-activation blocks after a 16-channel stem."""

    hidden_options: ClassVar[tuple[str, ...]] = ("activation",)

    depth: int = pr.option(
        28, "Layers: 6n + 4, for n blocks in each stage.", at_least=10, at_most=2000
    )
    width: int = pr.option(
        10, "Widening factor of the stages' 16, 32 and 64 channels.", at_least=1, at_most=10**5
    )
    activation: Literal["relu", "silu"] = pr.option(
        "relu", "The activation function; `silu` is Swish."
    )

    def __attrs_post_init__(self) -> None:
        if (self.depth - 4) % 6:
            lower = self.depth - (self.depth - 4) % 6
            raise pr.InputError(
                f"depth must be 6n + 4, such as {lower} or {lower + 6}, not {self.depth}."
            )

    def build(self, spec: pr.Spec) -> nn.Module:
        network = preactivation_network(
            spec,
            stem_width=16,
            widths=[channels * self.width for channels in (16, 32, 64)],
            depths=[(self.depth - 4) // 6] * 3,
            activation=self.activation,
        )
        reset_to_he_normal(network)
        return network

    def translate_keys(self, keys: Sequence[str]) -> Mapping[str, str | None]:
        return wrn_keys(keys)
