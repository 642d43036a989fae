"""Sound components, and the means to give each of them one fault."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.testing import check

SPEC = pr.Spec(channels=3, height=8, width=8, classes=7)
TICKS = itertools.count()


def variant(base, **members):
    return type("Variant", (base,), members)()


def fails(component, name, *phrases):
    report = check(component, spec=SPEC)
    assert name in report.failed, report
    assert all(phrase in report.failed[name] for phrase in phrases), report
    with pytest.raises(AssertionError, match=f"FAILED   {name}"):
        report.require(allow_skips=True)


def doing(effect, base, function):
    """Return a sound component that also calls `effect` with one function's arguments."""

    def wrapped(self, *arguments, **keywords):
        effect(*arguments)
        return getattr(base, function)(self, *arguments, **keywords)

    return variant(base, **{function: wrapped})


class HiddenSquare(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        ctx.save_for_backward(values)
        return values.square()

    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.saved_tensors[0].detach() * gradient


class Plain(pr.Method):
    def loss(self, model, batch):
        return batch.cross_entropy(model(batch.adversarial))


class Still(pr.Attack):
    def perturb(self, model, images, labels, threat, **how):
        return images.detach().clone()


class Linear(pr.Model):
    def build(self, spec):
        return nn.Sequential(nn.Flatten(), nn.Linear(192, spec.classes))


class Exact(pr.Estimator):
    def solve(self, operator, top, *, generator):
        values, vectors = torch.linalg.eigh(
            operator(torch.eye(operator.size, dtype=operator.dtype))
        )
        return pr.Eigenpairs(values.flip(0)[:top], vectors.T.flip(0)[:top])


def split(seed, scale=1, first=0, groups=None):
    images = np.random.default_rng(seed).random((20, 1, 2, 2), np.float32) * scale
    return pr.Split(images, np.arange(20) % 2 + first, groups)


class Noise(pr.Dataset):
    def load(self, root):
        return pr.Data(train=split(0), test=split(1), classes=("a", "b"))


def ending_in(function):
    """Return a model whose last layer is `function`; it owns a random tensor, `offset`."""

    class Last(nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = torch.rand(7)

        def forward(self, logits):
            return function(logits, self)

    return variant(Linear, build=lambda _, spec: Linear().build(spec).append(Last()))
