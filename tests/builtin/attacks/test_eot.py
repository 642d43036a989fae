import random

import attrs
import numpy as np
import pytest
import torch

import pacrobust as pr
from benchmarks.masking import Apply

IMAGES, LABELS = torch.full((200, 1, 1, 1), 0.55), torch.ones(200, dtype=torch.long)


def logits(x):
    return torch.cat([torch.full_like(x, 0.5), x], 1).flatten(1)


@attrs.frozen(kw_only=True)
class JustAcross(pr.Attack):
    gives_loss = False

    def perturb(self, model, images, labels, threat, *, stop_early=False, **_):
        assert not stop_early
        return torch.full_like(images, 0.499)


def test_logits_and_gradient_are_means_over_the_draws():
    torch.manual_seed(0)
    model = Apply(lambda x: logits(x * (1 + torch.randn_like(x))))
    inputs = IMAGES.clone().requires_grad_()
    with pr.registry.create("attack", "eot", draws=25).view(model, IMAGES) as mean:
        found = mean(inputs)[:, 1]
    (gradient,) = torch.autograd.grad(found.sum(), inputs)
    for values in (found.detach() / 0.55, gradient):
        assert float(values.mean()) == pytest.approx(1, abs=0.05)
        assert float(values.std()) == pytest.approx(1 / 5, rel=0.2)


@pytest.mark.parametrize("cut", [False, True])
def test_a_point_just_across_the_boundary_is_carried_to_the_edge_of_the_ball(cut):
    model = torch.nn.Sequential(Apply(lambda x: x.detach() if cut else x), Apply(logits))
    base = {"name": "bpda", "base": JustAcross()} if cut else JustAcross()
    points = pr.registry.create("attack", "eot", base=base, draws=2).perturb(
        model, IMAGES, LABELS, pr.Threat(radius=0.2), generator=torch.Generator(), stop_early=True
    )
    torch.testing.assert_close(points, IMAGES - 0.2)


def test_forward_passes_repeat_their_draws_and_gradients_do_not():
    def noise(x):
        return torch.randn_like(x) + random.random() + np.random.rand()  # noqa: NPY002

    inputs, model = IMAGES.clone().requires_grad_(), Apply(lambda x: logits(x * noise(x)))
    with pr.registry.create("attack", "eot", draws=2).view(model, IMAGES) as mean:
        first = mean(inputs)
        (gradient,) = torch.autograd.grad(first.sum(), inputs)
        second = mean(inputs)
        assert torch.equal(first, second)
        assert not torch.equal(gradient, torch.autograd.grad(second.sum(), inputs)[0])
