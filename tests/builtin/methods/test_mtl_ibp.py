import torch

from tests.builtin.methods import intervals_by_hand as by_hand
from tests.builtin.methods.toys import method_of
from tests.small import context_of


def loss_at(network, batch, lower, upper):
    return by_hand.bounded_loss(network.module, batch.images, batch.labels, lower, upper)[0]


def test_the_loss_mixes_the_bound_with_the_attack_both_under_clean_statistics(exact):
    network, method = by_hand.relu_network(), method_of("mtl-ibp", ibp_weight=0.3, attack_factor=2)
    batch = method.perturb(network, exact, context_of())
    attacked = loss_at(network, exact, batch.adversarial, batch.adversarial)
    bounded = loss_at(network, exact, *by_hand.ball(exact.images, 0.1))
    by_hand.assert_same_loss(network, method.loss(network, batch), 0.7 * attacked + 0.3 * bounded)


def test_its_attack_is_one_step_from_a_random_start_to_a_corner_of_the_wider_ball(exact):
    network, twin = by_hand.relu_network(), context_of(radius=0.2)
    batch = method_of("mtl-ibp", attack_factor=2).perturb(network, exact, context_of())
    start = twin.threat.sample(exact.images, twin.generator).requires_grad_()
    (slope,) = torch.autograd.grad(loss_at(network, exact, start, start).sum(), start)
    corner = (exact.images + 0.2 * slope.sign()).clamp(0, 1)
    moved = slope.abs() > 1e-12
    assert moved.float().mean() > 0.5
    torch.testing.assert_close(batch.adversarial[moved], corner[moved])
