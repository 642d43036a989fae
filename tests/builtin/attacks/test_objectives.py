import pytest
import torch
import torch.nn.functional as F

import pacrobust as pr
from tests.builtin.attacks.toys import (
    L2,
    Function,
    attack,
    both_norms,
    linear,
    margin,
    worst_margin,
)


@both_norms
@pytest.mark.parametrize("lead", [0, 20, 60, 200, 5000])
@pytest.mark.parametrize("training", [False, True])
def test_confident_logits_neither_zero_nor_bias_the_gradient(threat, lead, training):
    model, images, labels = linear(2)
    confident = Function(lambda x: model(x) + lead * F.one_hot(labels, 2))
    batch = pr.Batch(images=images, labels=labels, indices=torch.arange(len(labels)))
    objective = batch.cross_entropy if training else None
    points = attack("fgsm", confident, images, labels, threat, climb=objective)
    expected = worst_margin(model, images, labels, threat)
    torch.testing.assert_close(margin(model, points, labels), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("lead", [0, 12, 25])
@pytest.mark.parametrize("kind", ["kl", "soft targets", "squared logits"])
def test_a_callers_objective_is_climbed_as_in_float64(kind, lead):
    model, images, labels = linear(5)
    offset = lead * F.one_hot(labels, 5)
    weight = model[1].weight.detach()
    confident = Function(lambda x: x.flatten(1) @ weight.to(x.dtype).T + offset)

    def objective(logits, rows):
        other = confident(images.flip(3).to(logits.dtype))[rows]
        if kind == "kl":
            return (other.softmax(1) * (other.log_softmax(1) - logits.log_softmax(1))).sum(1)
        if kind == "soft targets":
            return F.cross_entropy(logits, labels[rows], reduction="none", label_smoothing=0.1)
        return (logits - other).square().mean(1)

    exact = images.double().requires_grad_()
    (gradient,) = torch.autograd.grad(objective(confident(exact), slice(None)).sum(), exact)
    expected = L2.radius * F.normalize(gradient.flatten(1), eps=1e-300)
    points = attack("fgsm", confident, images, labels, L2, climb=objective)
    torch.testing.assert_close((points - images).flatten(1), expected.float(), atol=1e-4, rtol=0)
