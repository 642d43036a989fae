"""The initial weights of the published recipes, which are not timm's."""

from torch import nn


def reset_to_torch_defaults(network: nn.Module) -> None:
    """Initialise each layer as PyTorch does, which the CIFAR ResNet recipes leave unchanged."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm2d):
            layer.reset_parameters()


def reset_to_he_normal(network: nn.Module) -> None:
    """Initialise as the WideResNet recipes do: He's normal by fan-out, and a zero last bias."""
    reset_to_torch_defaults(network)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        elif isinstance(layer, nn.Linear):
            nn.init.zeros_(layer.bias)


def reset_zeroed_layers(network: nn.Module) -> None:
    """Undo timm's zeroing of each block's last layer, which AWP's ‖W‖ could never perturb."""
    for layer in network.modules():
        if not isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm2d | nn.GroupNorm):
            continue
        if layer.weight is not None and not layer.weight.any():
            layer.reset_parameters()
