"""Each check fails on a verifier with the fault that it is for."""

import copy
import itertools

import attrs
import pytest
import torch
from scipy.stats import norm
from torch import nn

import pacrobust as pr
from pacrobust.testing import check, checking
from pacrobust.testing.contracts import verifier as contract

SPEC = pr.Spec(channels=2, height=3, width=3, classes=5)
IBP = pr.registry.create("verifier", "ibp")
TICKS, KEPT = itertools.count(), {}


def sound(model, images, labels, threat):
    return IBP.verify(model, images, labels, threat, generator=None).verified


def too_narrow(model, images, labels, threat):
    return sound(model, images, labels, attrs.evolve(threat, radius=0.9 * threat.radius))


def linearised(model, images, labels, threat):
    """Trust the slope at the image, which is right for a linear model alone."""
    slopes = torch.stack([torch.func.jacrev(model)(each[None])[0] for each in images]).flatten(2)
    logits, rows = model(images), torch.arange(len(images))
    reach = (slopes[rows, labels, None] - slopes).abs().sum(2) * threat.radius / 2
    return (logits[rows, labels, None] - logits - reach >= 0).all(1)


def skipping(model, *more):
    """Take every layer that it does not know for the identity."""
    model = copy.deepcopy(model)
    known = (nn.Flatten, nn.Linear, nn.ReLU, nn.Conv2d, nn.BatchNorm2d, nn.AvgPool2d)
    model.module = nn.Sequential(*(each for each in model.module if isinstance(each, known)))
    return sound(model, *more)


def remembering(model, *more):
    return sound(KEPT.setdefault(model, copy.deepcopy(model)), *more)


def doing(effect):
    return lambda model, images, *more: (effect(model, images), sound(model, images, *more))[1]


def failure(name, monkeypatch, **members):
    """Run that check alone."""
    monkeypatch.setitem(checking._CONTRACTS, pr.Verifier, {name: contract.CHECKS.get(name)})
    return check(type("Variant", (pr.Verifier,), members)(), spec=SPEC).failed.get(name, "passed")


@pytest.mark.parametrize(
    ("flags", "name", "phrase"),
    [
        (lambda *given: sound(*given).float(), "shapes", "bool tensor"),
        (lambda *given: sound(*given).squeeze(), "shapes", r"shape (1,)"),
        (lambda m, x, y, t: y * 0 + next(TICKS) % 2 > 0, "determinism", "different answers"),
        (doing(lambda m, x: x.mul_(0.9)), "side effects", "its input"),
        (doing(lambda m, x: m.train()), "side effects", "flags"),
        (doing(lambda m, x: next(m.parameters()).add_(1)), "side effects", "the weights"),
        (doing(lambda m, x: torch.rand(1)), "side effects", "global random"),
        (lambda m, x, y, t: y < 0, "radius 0", "verified 0 of"),
        (too_narrow, "linear models", "can be misclassified"),
        (lambda m, *more: sound(m.module, *more), "linear models", "verified"),
        (lambda m, x, y, t: y >= 0, "attacked networks", "is misclassified"),
        (linearised, "attacked networks", "can be misclassified"),
        (skipping, "other operations", "a network with a negative factor"),
        (remembering, "changed weights", "anew"),
    ],
)
def test_faulty_proofs(flags, name, phrase, monkeypatch):
    def verify(_, *given, generator):
        return pr.Proof(flags(*given))

    assert phrase in failure(name, monkeypatch, verify=verify)


@pytest.mark.parametrize(
    "traits", [{"norms": "linf"}, {"norms": ()}, {"cost": 0}, {"failure_chance": 0.1}]
)
def test_faulty_traits(traits, monkeypatch):
    assert next(iter(traits)) in failure("shapes", monkeypatch, verify=IBP.verify, **traits)


def smoother(radii_of):
    class Variant(pr.Verifier):
        norms, is_smoothing, failure_chance = ("l2",), True, 0.001

        def verify(self, model, images, labels, threat, *, generator):
            noisy = images + 0.25 * torch.randn(400, *images.shape, generator=generator)
            votes = model(noisy.flatten(0, 1)).argmax(1).view(400, -1)
            classes = votes.mode(0).values
            shares = (votes == classes).double().mean(0).clamp(max=0.998)
            radii = torch.tensor(radii_of(shares.numpy())).clamp(min=0)
            return pr.Proof(classes == labels, predictions=classes, radii=radii)

    return check(Variant(), spec=SPEC).failed


def test_smoothing_needs_a_confidence_bound_and_must_certify_something():
    name = "radii of a linear model"
    assert not smoother(lambda shares: 0.25 * norm.ppf((shares - 0.093).clip(0.5)))  # Hoeffding
    assert "too many" in smoother(lambda shares: 0.25 * norm.ppf(shares))[name]
    assert "certified no image" in smoother(lambda shares: 0 * shares)[name]
