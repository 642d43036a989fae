import torch
from torch import nn

import pacrobust as pr

CIFAR = pr.Spec(channels=3, height=32, width=32, classes=10)


def build(name, **options):
    """Return a network whose batch norms are far from the identity, so that each one shows."""
    torch.manual_seed(0)
    network = pr.registry.create("model", name, **options).build(CIFAR)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            assert (layer.eps, layer.momentum) == (1e-5, 0.1)
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.uniform_(layer.running_var, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.2)
            nn.init.normal_(layer.running_mean, std=0.2)
    return network.eval().requires_grad_(False)
