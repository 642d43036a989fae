import pytest
import torch
import torch.nn.functional as F

import pacrobust as pr
from tests.builtin.attacks.toys import (
    L2,
    LINF,
    Function,
    attack,
    grey_pixels,
    linear,
    margin,
    profile,
    worst_margin,
)

both_norms = pytest.mark.parametrize("threat", [LINF, L2], ids=["linf", "l2"])


@both_norms
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fgsm", {}),
        ("pgd", {"steps": 40}),
        ("pgd", {"steps": 40, "objective": "cw"}),
        ("apgd", {"steps": 20, "losses": ["ce"]}),
        ("apgd", {"steps": 20, "losses": ["dlr"]}),
        ("apgd", {"steps": 20, "losses": ["targeted-dlr"]}),
        ("widest", {"candidates": 2, "steps": [60, 60]}),
    ],
)
def test_the_worst_case_of_a_linear_model_is_reached(name, options, threat):
    model, images, labels = linear(2)
    points = attack(name, model, images, labels, threat, **options)
    expected = worst_margin(model, images, labels, threat)
    torch.testing.assert_close(margin(model, points, labels), expected, atol=1e-4, rtol=0)


@both_norms
@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("classes", [3, 10])
def test_apgd_breaks_exactly_the_examples_that_can_be_broken(threat, early, classes):
    model, images, labels = linear(classes, count=200)
    threat = pr.Threat(norm=threat.norm, radius=threat.radius / 2)
    breakable = worst_margin(model, images, labels, threat) > 0
    points = attack("apgd", model, images, labels, threat, early=early, steps=30)
    assert 20 < breakable.sum() < 180
    assert torch.equal(margin(model, points, labels) > 0, breakable)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_pgd_prefers_the_tall_narrow_region_and_widest_the_low_wide_one(norm):
    # Misclassified from 0.2 to 0.23 by a margin of up to 5, and from 0.59 to 0.8 by up to 0.5.
    model = profile([0.17, 0.23, 0.5, 0.59, 1], [10, 0, -1, 0, 1])
    images, labels = grey_pixels(16)
    threat = pr.Threat(norm=norm, radius=0.3)
    assert (attack("pgd", model, images, labels, threat, restarts=15) < 0.23).all()
    assert (attack("widest", model, images, labels, threat, candidates=15) > 0.59).all()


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
