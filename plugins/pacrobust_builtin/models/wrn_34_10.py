"""WideResNet-34-10."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import attrs
from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.published import wrn_keys
from pacrobust_builtin.models.wrn import Wrn


@attrs.frozen(kw_only=True)
class Wrn3410(pr.Model):
    """The wide ResNet of TRADES and its successors."""

    hidden_options: ClassVar[tuple[str, ...]] = ("activation",)

    activation: Literal["relu", "silu"] = pr.option(
        "relu", "The activation function; `silu` is Swish."
    )

    def build(self, spec: pr.Spec) -> nn.Module:
        return Wrn(depth=34, width=10, activation=self.activation).build(spec)

    def translate_keys(self, keys: Sequence[str]) -> Mapping[str, str | None]:
        return wrn_keys(keys)
