"""A linear model, its data, and wrappers that keep its function."""

import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

IMAGES = 0.2 + 0.6 * torch.rand(48, 1, 4, 4, generator=torch.Generator().manual_seed(0))
SGD = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01, "batch_size": 16}
QUICK = {**SGD, "top": 2, "noise_batches": 4}
PGD = {"name": "pgd", "steps": 5}


def seeded(build):
    torch.manual_seed(0)
    return build()


def linear():
    model = seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(16, 2)))
    model[1].bias.data -= model(IMAGES).mean(0).detach()
    return model


LABELS = linear()(IMAGES).argmax(1)
DATA = IMAGES, LABELS


def truly_robust(radius, order):
    """A linear model's margin falls by the radius times the dual norm of its direction."""
    with torch.no_grad():
        logits, weight = linear()(IMAGES), linear()[1].weight
        return (logits[:, 0] - logits[:, 1]).abs() > radius * (weight[0] - weight[1]).norm(order)


def compiled_forward(model):
    model.forward = torch.compile(model.forward, backend="eager")
    return model


def changed(change):
    def apply(model):
        change(model[1])
        return model

    return apply


SAME_FUNCTION = {
    "plain": lambda model: model,
    "parallel": nn.DataParallel,
    "compiled": lambda model: torch.compile(nn.DataParallel(model), backend="eager"),
    "compiled part": lambda model: nn.Sequential(
        model[0], torch.compile(model[1], backend="eager")
    ),
    "compiled forward": compiled_forward,
    "double": lambda model: model.double(),
    "pruned": changed(lambda layer: prune.identity(layer, "weight")),
}
REPARAMETRISED = {
    "half": lambda model: model.half(),
    "bfloat16": lambda model: model.bfloat16(),
    "frozen": lambda model: model.requires_grad_(False),
    "weight norm": changed(nn.utils.weight_norm),
    "parametrised": changed(parametrizations.weight_norm),
}


class Around(nn.Module):
    """A module with any forward function of its inner module and the images."""

    def __init__(self, inner, function):
        super().__init__()
        self.inner, self.function = inner, function

    def forward(self, images):
        return self.function(self.inner, images)


def convolutional():
    layers = (nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten())
    return nn.Sequential(*layers, nn.Linear(64, 2))
