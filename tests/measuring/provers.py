"""A model whose true robustness is known, and verifiers that are as good or bad as a test needs."""

from typing import ClassVar

import attrs
import torch
from torch import nn

import pacrobust as pr

# The class is whether the pixel exceeds 0.5, so the distance to an error is the distance to that.
VALUES = torch.linspace(0.301, 0.699, 200)
LABELS = (VALUES > 0.5).long()
LABELS[::20] ^= 1
DATA = VALUES.view(-1, 1, 1, 1), LABELS
DISTANCES = ((VALUES - 0.5) * (2 * LABELS - 1)).clamp(min=0).numpy()
CALLS = []


def threshold():
    layer = nn.Linear(1, 2)
    layer.load_state_dict(
        {"weight": torch.tensor([[-9.0], [9]]), "bias": torch.tensor([4.5, -4.5])}
    )
    return nn.Sequential(nn.Flatten(), layer)


@attrs.frozen(kw_only=True)
class Beyond(pr.Verifier):
    """Verifies what lies `factor` radii from the threshold. It is unsound below 1."""

    norms: ClassVar = ("linf", "l2")
    cost: ClassVar = 1

    factor: float = 1.0

    def verify(self, model, images, labels, threat, *, generator):
        CALLS.append((type(self).__name__, images.flatten().cpu()))
        distances = (images.flatten() - 0.5) * (2 * labels - 1)
        return pr.Proof(distances > self.factor * threat.radius)


@attrs.frozen(kw_only=True)
class Complete(Beyond):
    """Offers the worst point of each image, whether or not the model errs there."""

    cost: ClassVar = 20_000

    def verify(self, model, images, labels, threat, *, generator):
        proof = super().verify(model, images, labels, threat, generator=generator)
        points = images - threat.radius * (2 * labels - 1).view(-1, 1, 1, 1)
        return attrs.evolve(proof, counterexamples=points)


@attrs.frozen(kw_only=True)
class Smoothed(pr.Verifier):
    norms: ClassVar = ("l2",)
    is_smoothing: ClassVar = True
    failure_chance: ClassVar = 0.01

    def verify(self, model, images, labels, threat, *, generator):
        CALLS.append(("Smoothed", images.flatten().cpu()))
        lead = images.flatten().double() - 0.5
        predictions = (lead > 0).long().masked_fill(lead.abs() < 0.01, -1)
        radii = lead.abs() * (predictions >= 0)
        return pr.Proof(predictions == labels, predictions=predictions, radii=radii)


@attrs.frozen(kw_only=True)
class Gambler(pr.Verifier):
    """Verifies correct images at random. It is sound at a radius of 0, unless it is `LYING`."""

    cost: ClassVar = 25_000
    LYING: ClassVar = []

    def verify(self, model, images, labels, threat, *, generator):
        CALLS.append(("Gambler", labels.cpu()))
        draws = torch.rand(len(labels), generator=generator, device=images.device)
        return pr.Proof((draws < 0.5) & (model(images).argmax(1) == labels) | bool(self.LYING))


def register():
    for cls in (Beyond, Complete, Smoothed, Gambler):
        pr.registry.register("verifier", cls.__name__.lower(), cls)


def scored(verifier, model=None, **options):
    CALLS.clear()
    options = {"radius": 0.05, "attacks": "fgsm", "examples": 0} | options
    return pr.evaluate(model or threshold(), DATA, verifier=verifier, **options)


def seen_by(name):
    """Return how many images each call of a verifier had."""
    return [len(images) for each, images in CALLS if each == name]
