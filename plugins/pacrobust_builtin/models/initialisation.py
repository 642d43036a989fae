"""The initial weights of the published recipes, which are not timm's."""

from torch import nn


def reset_to_torch_defaults(network: nn.Module) -> None:
    """Initialise each layer as PyTorch does, which the CIFAR ResNet recipes leave unchanged."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm2d):
            layer.reset_parameters()
