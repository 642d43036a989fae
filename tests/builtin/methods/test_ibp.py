"""`ibp`, and what `sabr` and `mtl-ibp` share with it."""

import copy
import math

import attrs
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pacrobust as pr
from pacrobust.core.streams import Streams
from pacrobust.curvature.differences import Differences
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import Landscape
from pacrobust_builtin.methods.warm_up import smoothed
from tests.builtin.methods import intervals_by_hand as by_hand
from tests.builtin.methods.toys import method_of
from tests.small import CPU, context_of, network_of

METHODS = {"ibp": {}, "sabr": {"relu_shrink": 0.8, "steps": 1}, "mtl-ibp": {}}
RAMP = {"start_epoch": 1, "ramp_epochs": 4}
HALFWAY = 5 / 13  # the ramp's height at its middle


def test_the_ramp_is_a_fourth_power_and_then_its_tangent():
    # a·t⁴ until 1/4, and a/256 + (a/16)(t − 1/4) = 1 at t = 1, give a = 256/13.
    heights = [smoothed(t) for t in (0, 1 / 8, 1 / 4, 1 / 2, 1)]
    assert heights == pytest.approx([0, 1 / 208, 1 / 13, HALFWAY, 1])
    assert heights[-1] == 1


@pytest.mark.parametrize(("batch_norm", "training"), [(True, True), (True, False), (False, True)])
def test_the_loss_and_its_gradient_halfway_up_the_ramp(exact, batch_norm, training):
    network = by_hand.relu_network(batch_norm).train(training)
    method = method_of("ibp", **RAMP, radius_factor=1.5, clean_weight=0.2, l1=0.01)
    logged, radius = {}, 0.1 * 1.5 * HALFWAY
    batch = method.perturb(network, exact, context_of(position=3, logged=logged))
    module, images, (lower, upper) = (
        network.module,
        exact.images,
        by_hand.ball(exact.images, radius),
    )
    bounded, inner = by_hand.bounded_loss(module, images, exact.labels, lower, upper)
    clean, _ = by_hand.bounded_loss(module, images, exact.labels, images, images)
    penalty = by_hand.penalties((upper - lower).mean(), inner)
    size = sum(weight.abs().sum() for weight in module.parameters() if weight.dim() > 1)
    expected = 0.8 * bounded + 0.2 * clean + 0.5 * (1 - HALFWAY) * penalty + 0.01 * size
    assert penalty > 0
    assert logged == {"radius": [pytest.approx(radius)]}
    by_hand.assert_same_loss(network, method.loss(network, batch), expected)


@pytest.mark.parametrize("batch_norm", [True, False])
def test_for_weights_from_elsewhere_it_is_the_bound_at_the_full_radius(exact, batch_norm):
    network, method = by_hand.relu_network(batch_norm), method_of("ibp")
    ends = by_hand.ball(exact.images, 0.1)
    expected, _ = by_hand.bounded_loss(network.module, exact.images, exact.labels, *ends)
    batch = method.perturb(network, exact, context_of())
    by_hand.assert_same_loss(network, method.loss(network, batch), expected)


@pytest.mark.parametrize("name", METHODS)
def test_before_the_ramp_and_without_penalties_it_is_the_cross_entropy(exact, name):
    network, method = by_hand.relu_network(), method_of(name, warm_up_weight=0)
    batch = method.perturb(network, exact, context_of(position=0.9))
    expected = F.cross_entropy(network(exact.images), exact.labels, reduction="none")
    torch.testing.assert_close(method.loss(network, batch), expected)


def test_a_layer_of_dead_units_leaves_the_gradient_finite(exact):
    network, method = by_hand.relu_network(batch_norm=False), method_of("ibp")
    nn.init.constant_(network.module[0].bias, -9)
    context = context_of(position=0)
    method.backward(network, method.perturb(network, exact, context), context)
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", METHODS)
def test_a_step_moves_the_running_statistics_as_one_clean_pass_does(exact, name, training):
    network, context = by_hand.relu_network().train(training), context_of()
    plain, method = copy.deepcopy(network), method_of(name, **METHODS[name])
    plain(exact.images)
    method.backward(network, method.perturb(network, exact, context), context)
    torch.testing.assert_close(network.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_the_gradient_is_in_float32_whatever_the_precision(batch):
    found, method = [], method_of("awp", base={"name": "mtl-ibp", "clean_weight": 0.5})
    for precision in ("float32", "bfloat16"):
        network, context = by_hand.relu_network().float(), context_of()
        network.precision = precision
        method.backward(network, method.perturb(network, batch, context), context)
        found.append([weight.grad for weight in network.parameters()])
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("statistics", ["batch", "running"])
@pytest.mark.parametrize("name", METHODS)
def test_hessian_vector_products_match_central_differences(exact, name, statistics):
    method = method_of(name, **RAMP, **METHODS[name], l1=0.01, clean_weight=0.1)
    network, streams = by_hand.relu_network(), Streams(0, CPU)
    landscape = Landscape(network, method, context_of(position=3), streams, statistics)
    frozen = landscape.freeze(exact)
    assert frozen.batch.extras["radius"].unique().item() == pytest.approx(0.1 * HALFWAY)
    vector = torch.randn(landscape.size, generator=streams.on_host("v"), dtype=torch.float64)
    with landscape.moved(vector, 1e-7):
        expected = landscape.gradient(frozen) / 2e-7
    with landscape.moved(vector, -1e-7):
        expected -= landscape.gradient(frozen) / 2e-7
    hessian = Hessian(landscape, [frozen], 0.0)
    for fast in (True, False):
        hessian.fast_backward = fast
        torch.testing.assert_close(hessian(vector[None])[0], expected, rtol=1e-5, atol=1e-6)
        assert hessian.fast_backward == fast
    assert Differences.of(hessian, 4) is None  # |W| has kinks that no ReLU mask freezes


def test_awp_takes_the_gradient_of_the_bound_at_the_shifted_weights(exact):
    network, context = by_hand.relu_network(), context_of()
    shifted = copy.deepcopy(network.module)

    def gradients():
        ends = by_hand.ball(exact.images, 0.1)
        losses, _ = by_hand.bounded_loss(shifted, exact.images, exact.labels, *ends)
        return torch.autograd.grad(losses.mean(), list(shifted.parameters()))

    for weight, gradient in zip(shifted.parameters(), gradients(), strict=True):
        if weight.dim() > 1:
            weight.data += 0.05 * weight.data.norm() * gradient / gradient.norm()
    method = method_of("awp", base="ibp", size=0.05)
    method.backward(network, method.perturb(network, exact, context), context)
    torch.testing.assert_close(tuple(p.grad for p in network.parameters()), gradients())


def test_the_initial_weights_keep_a_box_as_wide_as_it_was():
    layers = nn.Conv2d(20, 50, 3), nn.BatchNorm2d(50), nn.Linear(400, 30), nn.Linear(30, 3)
    model, generator = nn.Sequential(*layers), torch.Generator().manual_seed(0)
    drawn = method_of("awp", base="ibp").initial_weights(model, generator)
    assert list(drawn) == ["0.weight", "2.weight"]
    for weight in drawn.values():  # the next ReLU halves the width that Σ|w| has doubled
        assert weight.abs().flatten(1).sum(1).mean() == pytest.approx(2, rel=0.02)
        assert weight.std() == pytest.approx(math.sqrt(2 * np.pi) / weight[0].numel(), rel=0.02)
    assert not method_of("ibp", initialise=False).initial_weights(model, generator)


class _OwnNorm(nn.Module):
    def forward(self, features):
        return F.batch_norm(features, None, None, training=True)


@pytest.mark.parametrize(
    ("layer", "said"),
    [(nn.GELU(), "gelu"), (nn.Dropout(), "dropout"), (_OwnNorm(), "a batch's own statistics")],
)
def test_a_layer_without_bounds_is_refused_by_name(batch, layer, said):
    network = network_of(lambda: nn.Sequential(nn.Flatten(), layer, nn.Linear(16, 3)))
    with pytest.raises(pr.InputError, match=said):
        method_of("ibp").check_run(network, batch, context_of())


@pytest.mark.parametrize("call", ["check_run", "perturb"])
def test_other_norms_and_soft_targets_are_refused(batch, call):
    network, ask = by_hand.relu_network().float(), getattr(method_of("ibp"), call)
    with pytest.raises(pr.InputError, match="is for L∞"):
        ask(network, batch, attrs.evolve(context_of(), threat=pr.Threat(norm="l2", radius=0.5)))
    with pytest.raises(pr.InputError, match="soft targets"):
        ask(network, attrs.evolve(batch, targets=torch.full((12, 3), 1 / 3)), context_of())
