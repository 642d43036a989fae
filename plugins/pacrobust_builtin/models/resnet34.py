"""ResNet-34 (He et al., 2016) for small images."""

from collections.abc import Mapping, Sequence

import attrs
from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.published import resnet_keys
from pacrobust_builtin.models.small_image_resnet import small_image_resnet


@attrs.frozen(kw_only=True)
class ResNet34(pr.Model):
    """ResNet-34 with a 3×3 stem and no pooling after it."""

    def build(self, spec: pr.Spec) -> nn.Module:
        return small_image_resnet("resnet34", spec)

    def translate_keys(self, keys: Sequence[str]) -> Mapping[str, str | None]:
        return resnet_keys(keys)
