"""A small vision transformer (Dosovitskiy et al., 2021)."""

import attrs
from torch import nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class VitTiny(pr.Model):
    """ViT-Ti: 12 blocks of width 192 with 3 heads, and a class token."""

    patch: int = pr.option(4, "Patch size in pixels. It must divide the image size.", at_least=1)

    def build(self, spec: pr.Spec) -> nn.Module:
        from timm.models.vision_transformer import VisionTransformer

        if spec.height % self.patch or spec.width % self.patch:
            raise pr.InputError(
                f"Patches of {self.patch} pixels would leave out the edge of a "
                f"{spec.height}×{spec.width} image. Choose a `patch` that divides both sides."
            )
        return VisionTransformer(
            img_size=(spec.height, spec.width),
            patch_size=self.patch,
            in_chans=spec.channels,
            num_classes=spec.classes,
            embed_dim=192,
            depth=12,
            num_heads=3,
        )
