import copy

import attrs
import pytest
import torch
import torch.nn.functional as F

import pacrobust as pr
from pacrobust.config.norms import SYMBOLS
from tests.builtin.attacks.toys import (
    L2,
    LINF,
    Function,
    attack,
    both_norms,
    convolutional,
    linear,
    margin,
    worst_margin,
)

OPTIONS = {
    "apgd": {"steps": 6, "losses": ["ce", "dlr", "targeted-dlr"], "targets": 2},
    "autoattack": {},
    "fgsm": {"random_start": True},
    "pgd": {"steps": 3, "restarts": 2},
    "random": {"distribution": "laplace"},
    "square": {"queries": 5},
    "widest": {"candidates": 2, "steps": [2, 3]},
}
GRADIENT = ["apgd", "fgsm", "pgd", "widest"]


@pytest.fixture(params=OPTIONS)
def name(request):
    if request.param == "autoattack":
        request.getfixturevalue("short_autoattack")
    return request.param


def cross_entropy(labels):
    return lambda logits, rows: F.cross_entropy(logits, labels[rows], reduction="none")


def assert_allowed(points, images, threat):
    assert (points.shape, points.dtype, points.requires_grad) == (images.shape, images.dtype, False)
    assert 0 <= points.min() <= points.max() <= 1
    order = torch.inf if threat.norm == "linf" else 2
    assert (points - images).flatten(1).norm(p=order, dim=1).max() <= threat.radius + 1e-6


@both_norms
@pytest.mark.parametrize("classes", [2, 3, 8])
def test_points_stay_in_the_ball_and_the_pixel_range(name, threat, classes):
    model, images, labels = convolutional(classes)
    calls = [{}, {"early": True}, {"climb": cross_entropy(labels)}]
    for call in calls[:1] if name == "autoattack" else calls:
        points = attack(name, model, images, labels, threat, **call, **OPTIONS[name])
        assert_allowed(points, images, threat)
        assert not torch.equal(points, images)


@both_norms
def test_radius_zero_returns_the_images(name, threat):
    model, images, labels = convolutional(4)
    points = attack(name, model, images, labels, attrs.evolve(threat, radius=0), **OPTIONS[name])
    assert torch.equal(points, images)


def test_the_generator_alone_decides_and_nothing_else_changes(name):
    model, images, labels = convolutional(4)
    model[0].weight.grad = torch.ones_like(model[0].weight)
    model[0].bias.requires_grad_(False)
    weights, pixels = copy.deepcopy(model.state_dict()), images.clone()
    state = torch.get_rng_state()

    first = attack(name, model, images, labels, L2, **OPTIONS[name])

    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(images, pixels)
    assert not images.requires_grad
    assert not any(layer.training for layer in model.modules())
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert (model[0].weight.grad == 1).all()
    assert [p.grad is None for p in model.parameters()] == [False] + [True] * 5
    assert [p.requires_grad for p in model.parameters()] == [True, False] + [True] * 4
    torch.manual_seed(99)
    with torch.no_grad():
        assert torch.equal(attack(name, model, images, labels, L2, **OPTIONS[name]), first)
    assert not torch.equal(attack(name, model, images, labels, L2, seed=1, **OPTIONS[name]), first)


def test_channels_last_images_are_attacked_alike(name):
    model, images, labels = convolutional(4)
    other = images.contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(
        attack(name, model, other, labels, LINF, **OPTIONS[name]),
        attack(name, model, images, labels, LINF, **OPTIONS[name]),
    )


@both_norms
@pytest.mark.parametrize("attacker", GRADIENT)
@pytest.mark.parametrize(
    "hide",
    [lambda x: 0 * x, torch.Tensor.detach, lambda x: x + (0 * x).sqrt()],
    ids=["zero", "detached", "nan"],
)
def test_a_useless_gradient_gives_a_finite_point(attacker, threat, hide):
    model, images, labels = linear(4)
    hidden = Function(lambda x: model(hide(x)))
    points = attack(attacker, hidden, images, labels, threat, **OPTIONS[attacker])
    assert_allowed(points, images, threat)


@pytest.mark.parametrize("attacker", GRADIENT)
def test_evaluation_returns_a_misclassified_point_if_it_met_one(attacker):
    model, images, labels = convolutional(8, count=64)
    watched = Function(model)
    options = OPTIONS[attacker] | ({"descent_steps": 1} if attacker == "widest" else {})
    threat = pr.Threat(radius=0.02)
    points = attack(attacker, watched, images, labels, threat, **options)
    met = torch.zeros(len(images), dtype=torch.bool)
    for batch in watched.seen:
        rows = torch.cdist(batch.flatten(1), images.flatten(1)).argmin(1)
        met[rows[model(batch).argmax(1) != labels[rows]]] = True
    assert 0 < met.sum() < len(met)
    assert torch.equal(model(points).argmax(1) != labels, met)


@pytest.mark.parametrize("attacker", ["apgd", "fgsm", "pgd"])
@pytest.mark.parametrize("training", [False, True])
@both_norms
def test_no_value_is_read_back_from_the_device(attacker, training, threat):
    # Meta tensors hold no values, so anything that would wait for a GPU raises.
    model, images, labels = (part.to("meta") for part in linear(5))
    points = pr.registry.create("attack", attacker, **OPTIONS[attacker]).perturb(
        model,
        images,
        labels,
        threat,
        generator=torch.Generator(),
        objective=cross_entropy(labels) if training else None,
    )
    assert points.shape == images.shape


@pytest.mark.parametrize(
    ("attacker", "options", "message"),
    [
        ("apgd", {"losses": []}, "losses is empty"),
        ("pgd", {"start": "none", "restarts": 2}, "every restart is the same"),
        ("pgd", {"step_size": 2}, "2/255"),
        ("widest", {"steps": [12, 7]}, r"\[7, 12\]"),
    ],
)
def test_senseless_options_are_refused(attacker, options, message):
    with pytest.raises(pr.InputError, match=message):
        attack(attacker, *linear(2), LINF, **options)


@pytest.mark.parametrize(
    ("name", "options", "single"),
    [("fgsm", {}, True), ("pgd", {"steps": 1}, True), ("pgd", {}, False), ("random", {}, False)],
)
def test_an_attack_says_whether_it_takes_a_single_step(name, options, single):
    assert pr.registry.create("attack", name, **options).is_single_step is single


@pytest.mark.parametrize("attacker", ["apgd", "autoattack", "random"])
def test_an_attack_refuses_a_norm_that_it_was_not_designed_for(attacker, monkeypatch):
    monkeypatch.setitem(SYMBOLS, "l7", "L7")
    with pytest.raises(pr.InputError, match="supports the norm linf or l2 or l1, not l7"):
        attack(attacker, *linear(2), pr.Threat(norm="l7"), **OPTIONS[attacker])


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
