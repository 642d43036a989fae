"""Each method against its formula, worked out with NumPy on logits that are given."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import rel_entr, softmax
from torch import nn

import pacrobust as pr
from tests.small import context_of, feed_of, network_of, random_split, with_batch_norm

Z = np.array([[2.0, -1, 0.5], [0.1, 0.3, -0.2], [-1, 0, 3]])
Z_ADV = np.array([[0.5, 1, 0], [1, -0.5, 0.2], [0, 0.4, 1]])
Y, ROWS = np.array([0, 1, 2]), np.arange(3)
P, P_ADV = softmax(Z, 1), softmax(Z_ADV, 1)
CE, CE_ADV = -np.log(P[ROWS, Y]), -np.log(P_ADV[ROWS, Y])
KL = rel_entr(P, P_ADV).sum(1)
RIVAL = np.array([P_ADV[0, 1], P_ADV[1, 0], P_ADV[2, 1]])
APART = np.linalg.norm(Z - Z_ADV, axis=1)


def method_of(name, **options):
    return pr.registry.create("method", name, **options)


def logits_batch(clean, perturbed, labels):
    images, adversarial = (torch.tensor(z, requires_grad=True) for z in (clean, perturbed))
    labels = torch.tensor(labels)
    return pr.Batch(images=images, adversarial=adversarial, labels=labels, indices=labels)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("standard", {}, CE),
        *[
            (n, {}, CE_ADV)
            for n in ("fgsm-at", "pgd-at", "at-pr", "noise", "awp", "semi-supervised")
        ],
        ("trades", {}, CE + 6 * KL),
        ("awp", {"base": {"name": "trades", "weight": 2}}, CE + 2 * KL),
        ("mart", {}, CE_ADV - np.log(1.0001 - RIVAL) + 5 * KL * (1 - P[ROWS, Y])),
        ("alp", {}, (CE + CE_ADV) / 2 + APART**2 / 3),
        ("alp", {"clean_share": 0, "weight": 0.01, "distance": "l2"}, CE_ADV + 0.01 * APART),
        ("clp", {}, CE + ((Z - Z[[2, 0, 1]]) ** 2).mean(1)),
        ("clp", {"attack": "pgd", "weight": 0.3, "distance": "l2"}, CE + 0.3 * APART),
    ],
)
def test_the_loss_is_its_formula(name, options, expected):
    losses = method_of(name, **options).loss(nn.Identity(), logits_batch(Z, Z_ADV, Y))
    assert losses.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("name", "rest"), [("trades", 200), ("mart", 0)])
def test_opposite_confident_logits_give_a_kl_of_200_and_finite_gradients(name, rest):
    batch = logits_batch([[200.0, 0]], [[0.0, 200]], [1])
    with_kl, without = (method_of(name, weight=w).loss(nn.Identity(), batch) for w in (1, 0))
    assert (with_kl - without).item() == pytest.approx(200)
    assert without.item() == pytest.approx(rest, abs=1e-3)
    gradients = torch.autograd.grad(with_kl.sum(), [batch.images, batch.adversarial])
    assert all(torch.isfinite(gradient).all() for gradient in gradients)


def test_pairing_equal_logits_has_finite_first_and_second_derivatives():
    batch = logits_batch(Z, Z, Y)
    loss = method_of("alp", distance="l2").loss(nn.Identity(), batch).sum()
    (first,) = torch.autograd.grad(loss, batch.images, create_graph=True)
    assert torch.isfinite(first + torch.autograd.grad(first.square().sum(), batch.images)[0]).all()


@pytest.fixture
def batch():
    return next(feed_of(random_split(12), 12).epoch(0))


class Spy(pr.Attack):
    """Returns the images, and records the model's mode and the objective at given logits."""

    seen = None

    def perturb(
        self, model, images, labels, threat, *, generator, objective=None, stop_early=False
    ):
        type(self).seen = model.training, objective(model(images) * 2, torch.arange(len(images)))
        return images


@pytest.mark.parametrize("name", ["pgd-at", "fgsm-at", "alp", "trades", "mart", "at-pr"])
def test_the_attack_gets_its_objective_and_statistics_and_updates_no_buffer(name, batch):
    network = network_of(with_batch_norm)
    before = copy.deepcopy(network)
    method_of(name, attack=Spy()).perturb(network, batch, context_of())
    assert all(map(torch.equal, network.buffers(), before.buffers()))
    training = name in ("pgd-at", "fgsm-at", "alp")
    z = before.train(training)(batch.images).detach()
    kl = rel_entr(softmax(z.numpy(), 1), softmax(2 * z.numpy(), 1)).sum(1)
    expected = kl if name == "trades" else F.cross_entropy(2 * z, batch.labels, reduction="none")
    assert Spy.seen[0] == training
    assert Spy.seen[1].tolist() == pytest.approx(expected.tolist(), abs=1e-6)


def test_awp_takes_the_gradient_at_shifted_weights_and_restores_them_exactly(batch):
    network = network_of(with_batch_norm)
    original, shifted = copy.deepcopy(network), copy.deepcopy(network)
    F.cross_entropy(original(batch.images), batch.labels).backward()
    for ours, theirs in zip(shifted.parameters(), original.parameters(), strict=True):
        if ours.dim() > 1:
            ours.data += 0.1 * theirs.data.norm() * theirs.grad / theirs.grad.norm()
    F.cross_entropy(shifted(batch.images), batch.labels).backward()

    method_of("awp", size=0.1, base="standard").backward(network, batch, context_of())
    assert all(map(torch.equal, network.parameters(), original.parameters()))
    torch.testing.assert_close(*([p.grad for p in n.parameters()] for n in (network, shifted)))
    torch.testing.assert_close(list(network.buffers()), list(shifted.buffers()))


@pytest.mark.parametrize("named_weight", [False, True])
def test_awp_can_spare_tensors_that_are_not_named_weight(batch, named_weight):
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 3))
    model.position = nn.Parameter(torch.ones(1, 3))
    model.register_forward_hook(lambda _, __, logits: logits + model.position)
    seen = []
    model.register_forward_pre_hook(lambda *_: seen.append(copy.deepcopy(model.state_dict())))
    method_of("awp", base="standard", named_weight=named_weight).backward(
        model, batch, context_of()
    )
    moved = {name for name in seen[0] if not torch.equal(seen[0][name], seen[1][name])}
    assert moved == ({"1.weight"} if named_weight else {"1.weight", "position"})


def test_awp_is_its_base_before_its_start_epoch(batch):
    awp, network = method_of("awp", size=0.1, start_epoch=3), network_of(with_batch_norm)
    plain = awp.base.loss(network, batch)
    assert torch.equal(awp.backward(network, batch, context_of(epoch=2)), plain)
    assert awp.backward(network, batch, context_of(epoch=3)).mean() > plain.mean()


@pytest.mark.parametrize("attack", ["fgsm", {"start": "none"}])
def test_trades_refuses_an_attack_that_starts_where_its_gradient_is_zero(attack):
    with pytest.raises(pr.InputError, match="random start"):
        method_of("trades", attack=attack)


def test_trades_takes_its_first_step_in_float32_under_bfloat16(batch):
    method, network = method_of("trades", attack={"steps": 1}), network_of(with_batch_norm)
    exact = method.perturb(network, batch, context_of()).adversarial
    network.precision = "bfloat16"
    assert torch.equal(method.perturb(network, batch, context_of()).adversarial, exact)
    assert (network.precision, network.training) == ("bfloat16", True)
