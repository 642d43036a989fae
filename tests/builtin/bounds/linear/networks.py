"""Tiny networks that between them have every kind of node, and every path of the patches."""

import torch
import torch.nn.functional as F
from torch import nn


class Residual(nn.Module):
    """Skip connections with and without a stride, and batch norm that cannot be folded."""

    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2)
        self.same = nn.Conv2d(2, 2, (3, 1), padding=(1, 0))
        self.down, self.shortcut = nn.Conv2d(2, 3, 3, 2, 1), nn.Conv2d(2, 3, 1, 2)
        self.head = nn.Linear(3, 3)

    def forward(self, x):
        x = self.stem((x - 0.5) / 0.25)
        x = x + self.same(self.norm(x).relu())
        x = self.down(x.relu()) - self.shortcut(x)
        return self.head(x.relu().mean((2, 3)))


class Branches(nn.Module):
    """Branches of unequal strides that meet, a factor for each pixel, and no last layer."""

    def __init__(self):
        super().__init__()
        self.first, self.mask = nn.Conv2d(2, 2, 1), nn.Parameter(torch.randn(9, 8))
        self.strided, self.wide = nn.Conv2d(2, 1, 2, 2), nn.Conv2d(2, 1, (6, 5))
        self.last = nn.Conv2d(3, 3, 2, padding="same")

    def forward(self, x):
        x = self.first(x).relu() * self.mask
        y = (self.strided(x) + self.wide(x)).relu()
        y = self.last(torch.cat([y, F.avg_pool2d(x, 2)], 1)).relu()
        return y.sum((2, 3))


def _stack(*layers):
    return nn.Sequential(*(each for layer in layers for each in (layer, nn.ReLU())))[:-1]


def _head(width):
    return nn.Sequential(nn.Flatten(), nn.Linear(width, 3))


NETWORKS = {
    "mlp": lambda: _stack(
        nn.Sequential(nn.Flatten(), nn.Linear(144, 12)), nn.Linear(12, 9), nn.Linear(9, 8), _head(8)
    ),
    "strided": lambda: _stack(
        nn.Conv2d(2, 3, 3, padding=1),
        nn.Conv2d(3, 2, 4, 2, 1),
        nn.Conv2d(2, 2, 3, padding=1),
        _head(32),
    ),
    "grouped-dilated": lambda: _stack(
        nn.Conv2d(2, 4, 2, padding=2, dilation=2, groups=2),
        nn.Sequential(
            nn.Conv2d(4, 2, 2, (2, 1), 1, groups=2), nn.Conv2d(2, 2, 2, 1, (0, 1), (1, 2))
        ),
        nn.Conv2d(2, 1, 2, 3),
        _head(8),
    ),
    "one-axis": lambda: _stack(
        nn.Sequential(nn.Flatten(2), nn.Conv1d(2, 2, 5, 4)),
        nn.Conv1d(2, 2, 3, 2),
        nn.Linear(8, 4),
        _head(8),
    ),
    "residual": Residual,
    "branches": Branches,
}


def case(name, count=2):
    """Return a network in float64, images that touch the pixel range's ends, and its classes."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = NETWORKS[name]().double().eval()
        for each in model.parameters():
            each.data.add_(0.1 * torch.randn_like(each))
        images = (1.2 * torch.rand(count, 2, 9, 8, dtype=torch.float64) - 0.1).clamp(0, 1)
    return model, images, model(images).argmax(1)
