import pytest

from tests.builtin.methods import intervals_by_hand as by_hand
from tests.builtin.methods.toys import method_of
from tests.small import context_of


@pytest.mark.parametrize("shrink", [1.0, 0.7])
def test_the_loss_is_the_bound_over_a_small_box_slid_into_the_ball(exact, shrink):
    network, method = by_hand.relu_network(), method_of("sabr", box_share=0.3, relu_shrink=shrink)
    batch = method.perturb(network, exact, context_of())
    floor, ceiling = by_hand.ball(exact.images, 0.1)
    side = 0.3 * (ceiling - floor)
    lower = batch.adversarial - side / 2
    lower = lower + (floor - lower).relu() - (lower + side - ceiling).relu()
    expected, _ = by_hand.bounded_loss(
        network.module, exact.images, exact.labels, lower, lower + side, shrink
    )
    by_hand.assert_same_loss(network, method.loss(network, batch), expected)


def test_its_attack_climbs_the_loss_within_the_present_radius(exact):
    network = by_hand.relu_network()
    method = method_of("sabr", start_epoch=0, ramp_epochs=4, warm_up_weight=0, restarts=2)
    batch = method.perturb(network, exact, context_of(radius=0.13, position=2))
    assert (batch.adversarial - exact.images).abs().max() == pytest.approx(0.05)
    attacked, clean = (
        by_hand.bounded_loss(network.module, exact.images, exact.labels, points, points)[0]
        for points in (batch.adversarial, exact.images)
    )
    assert attacked.mean() > 1.05 * clean.mean()
