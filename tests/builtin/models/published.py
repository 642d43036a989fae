"""Networks under the key names that others publish their weights with."""

import torch
import torch.nn.functional as F
from torch import nn


class Unit(nn.Module):
    """A pre-activation block whose 1×1 shortcut is held under the name `projection`."""

    def __init__(self, inputs, outputs, stride, projection, raw=False):
        super().__init__()
        self.bn1, self.bn2 = nn.BatchNorm2d(inputs), nn.BatchNorm2d(outputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.projection, self.raw = projection if inputs != outputs else None, raw
        if self.projection:
            conv = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.add_module(projection, nn.Sequential(conv) if projection == "shortcut" else conv)

    def forward(self, x):
        active = self.bn1(x).relu()
        if self.projection:
            x = self.get_submodule(self.projection)(x if self.raw else active)
        return x + self.conv2(self.bn2(self.conv1(active)).relu())


def stage(inputs, outputs, stride, depth, *kind):
    rest = (Unit(outputs, outputs, 1, *kind) for _ in range(depth - 1))
    return nn.Sequential(Unit(inputs, outputs, stride, *kind), *rest)


class PreAct(nn.Module):
    """Rice et al.'s network; with `raw` and no final norm, RobustBench's."""

    def __init__(self, widths=(64, 128, 256, 512), depth=2, channels=3, raw=False, norm=True):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, widths[0], 3, padding=1, bias=False)
        for i, width in enumerate(widths):
            blocks = stage(widths[max(0, i - 1)], width, 2 if i else 1, depth, "shortcut", raw)
            self.add_module(f"layer{i + 1}", blocks)
        self.bn = nn.BatchNorm2d(widths[-1]) if norm else None
        self.linear = nn.Linear(widths[-1], 10)

    def forward(self, x):
        for name, layer in self.named_children():
            x = layer(x) if name.startswith(("conv", "layer")) else x
        return self.linear((self.bn(x).relu() if self.bn else x).mean((2, 3)))


class Wide(nn.Module):
    """The WideResNet of TRADES, with its block that nothing calls, or of Rice et al., without."""

    def __init__(self, depth=2, width=2, channels=3, unused=True):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, 16, 3, padding=1, bias=False)
        sizes = {"block1": (16, 16 * width, 1), "block2": (16 * width, 32 * width, 2)}
        sizes |= {"block3": (32 * width, 64 * width, 2)}
        for name, size in (sizes | ({"sub_block1": sizes["block1"]} if unused else {})).items():
            self.add_module(name, nn.ModuleDict({"layer": stage(*size, depth, "convShortcut")}))
        self.bn1, self.fc = nn.BatchNorm2d(64 * width), nn.Linear(64 * width, 10)

    def forward(self, x):
        x = self.block3.layer(self.block2.layer(self.block1.layer(self.conv1(x))))
        return self.fc(self.bn1(x).relu().mean((2, 3)))


class DeepMindUnit(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.batchnorm_0, self.batchnorm_1 = nn.BatchNorm2d(inputs), nn.BatchNorm2d(outputs)
        self.conv_0 = nn.Conv2d(inputs, outputs, 3, stride, bias=False)
        self.conv_1 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.shortcut = (
            nn.Conv2d(inputs, outputs, 1, stride, bias=False) if inputs != outputs else None
        )
        self.margins = (2 - stride, 1) * 2

    def forward(self, x):
        active = F.silu(self.batchnorm_0(x))
        inner = F.silu(self.batchnorm_1(self.conv_0(F.pad(active, self.margins))))
        return self.conv_1(inner) + (self.shortcut(active) if self.shortcut else x)


class DeepMind(nn.Module):
    """DM-Improves-AT's WRN-16-2, without its normalisation."""

    def __init__(self):
        super().__init__()
        self.init_conv, self.layer = nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.ModuleList()
        for inputs, outputs, stride in ((16, 32, 1), (32, 64, 2), (64, 128, 2)):
            units = DeepMindUnit(inputs, outputs, stride), DeepMindUnit(outputs, outputs, 1)
            self.layer.append(nn.ModuleDict({"block": nn.Sequential(*units)}))
        self.batchnorm, self.logits = nn.BatchNorm2d(128), nn.Linear(128, 10)

    def forward(self, x):
        x = self.init_conv(x)
        for group in self.layer:
            x = group.block(x)
        return self.logits(F.silu(self.batchnorm(x)).mean((2, 3)))


def published(cls, **options):
    """Return a network whose batch norms are far from the identity, so that each one shows."""
    torch.manual_seed(0)
    network = cls(**options)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.weight, layer.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)
            for tensor in (layer.bias, layer.running_mean):
                nn.init.normal_(tensor, std=0.2)
    return network.eval()
