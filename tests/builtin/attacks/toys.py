"""Small models whose worst cases are known, and a short way to attack them."""

import pytest
import torch
from torch import nn

import pacrobust as pr

LINF = pr.Threat(norm="linf", radius=0.05)
L2 = pr.Threat(norm="l2", radius=0.2)


def attack(name, model, images, labels, threat, *, seed=0, climb=None, early=False, **options):
    return pr.registry.create("attack", name, **options).perturb(
        model,
        images,
        labels,
        threat,
        generator=torch.Generator(images.device).manual_seed(seed),
        objective=climb,
        stop_early=early,
    )


class Function(nn.Module):
    """Any function as a model, which keeps every batch that it was given."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.seen = []

    def forward(self, images):
        self.seen.append(images.detach().clone())
        return self.function(images)


def linear(classes, count=64):
    """Return a linear model, images whose balls lie inside the pixel range, and its answers."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, classes, bias=False))
    weight = model[1].weight.data.normal_()
    weight -= weight.mean(1, keepdim=True)
    images = 0.25 + 0.5 * torch.rand(count, 1, 4, 4)
    return model, images, model(images).argmax(1)


def worst_margin(model, images, labels, threat):
    """The closed form: each rival gains the radius times the dual norm of its weights' lead."""
    lead = model[1].weight.detach()[None] - model[1].weight.detach()[labels, None]
    dual = lead.norm(p=1 if threat.norm == "linf" else 2, dim=2)
    margins = (lead * images.flatten(1)[:, None]).sum(2) + threat.radius * dual
    return margins.scatter(1, labels[:, None], -torch.inf).amax(1)


def margin(model, points, labels):
    logits = model(points).detach()
    own = logits.gather(1, labels[:, None])[:, 0]
    return logits.scatter(1, labels[:, None], -torch.inf).amax(1) - own


def convolutional(classes, count=12):
    """Return a channels-last network with batch norm, images that touch 0 and 1, and labels."""
    torch.manual_seed(0)
    layers = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Linear(64, classes)
    ).to(memory_format=torch.channels_last)
    layers[-1].weight.data *= 5
    layers.register_forward_pre_hook(
        lambda _, x: x[0].contiguous(memory_format=torch.channels_last)
    )
    images = (1.4 * torch.rand(count, 3, 6, 6) - 0.2).clamp(0, 1)
    return layers.eval(), images, layers(images).argmax(1)


def profile(knots, heights):
    """A model of one pixel, whose margin for class 1 is piecewise linear through these points."""

    def logits(images):
        pixel = images.flatten(1)[:, 0]
        lead = heights[0] + sum(
            (h1 - h0) * ((pixel - k0) / (k1 - k0)).clamp(0, 1)
            for k0, k1, h0, h1 in zip(knots, knots[1:], heights, heights[1:], strict=False)
        )
        return torch.stack([torch.zeros_like(lead), lead], dim=1)

    return Function(logits)


def grey_pixels(count):
    return torch.full((count, 1, 1, 1), 0.5), torch.zeros(count, dtype=torch.long)


both_norms = pytest.mark.parametrize("threat", [LINF, L2], ids=["linf", "l2"])
