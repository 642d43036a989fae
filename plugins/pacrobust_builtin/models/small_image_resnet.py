"""The ImageNet ResNets, with a stem that keeps a small image's resolution."""

from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.initialisation import reset_to_torch_defaults


def small_image_resnet(architecture: str, spec: pr.Spec) -> nn.Module:
    """Return one of timm's ResNets with a 3×3 stride-1 stem and no pooling after it."""
    import timm

    network: nn.Module = timm.create_model(architecture, num_classes=spec.classes)
    network.conv1 = nn.Conv2d(spec.channels, 64, 3, padding=1, bias=False)
    network.maxpool = nn.Identity()
    reset_to_torch_defaults(network)
    return network
