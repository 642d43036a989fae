"""CROWN's bounds, against dense matrices, closed forms and IBP."""

import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust_builtin.bounds import intervals
from pacrobust_builtin.bounds.graph import checked_graph
from pacrobust_builtin.bounds.linear import margins as margins_module
from pacrobust_builtin.bounds.linear import relaxation, rows
from pacrobust_builtin.bounds.linear.margins import margins
from pacrobust_builtin.bounds.linear.region import Region
from pacrobust_builtin.bounds.linear.relaxation import boxes
from tests.builtin.bounds.linear.by_hand import ByHand
from tests.builtin.bounds.linear.networks import NETWORKS, case

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.mark.parametrize("name", NETWORKS)
def test_boxes_and_margins_are_those_of_dense_matrices(name):
    (model, images, labels), radius = case(name), 0.05
    graph, region = checked_graph(model, images), Region.around(images, radius)
    found, bounds = boxes(graph, region), margins(graph, region, labels, every=True)
    for index, image in enumerate(images):
        expected = ByHand(graph, image, radius)
        for node, box in found.items():
            ends = box.lower[index].flatten(), box.upper[index].flatten()
            np.testing.assert_allclose(ends, expected.ends[node], atol=1e-9)
        np.testing.assert_allclose(bounds.lower[index], expected.margins(labels[index]), atol=1e-4)


def bounds_of(model, images, labels, radius, norm="linf", **options):
    region = Region.around(images, radius, norm)
    return margins(checked_graph(model, images), region, labels, **options)


def true_margins(model, points, labels):
    logits = model(points).detach()
    return logits.gather(1, labels[:, None]) - logits


@pytest.mark.parametrize(("name", "norm"), [("residual", "l2"), ("strided", "l1")])
def test_patches_and_small_chunks_change_nothing(name, norm, monkeypatch):
    given = *case(name), 0.3, norm
    expected = bounds_of(*given, steps=2, every=True).lower
    monkeypatch.setattr(relaxation, "neurons", lambda *args: rows.neurons(*args).dense())
    monkeypatch.setattr(relaxation, "_CPU_NUMBERS", 2000)
    monkeypatch.setattr(margins_module, "_NEURONS", 1)
    torch.testing.assert_close(bounds_of(*given, steps=2, every=True).lower, expected)


@pytest.mark.parametrize("norm", ["linf", "l2", "l1"])
@pytest.mark.parametrize("name", ["mlp", "branches"])
def test_steps_tighten_plain_bounds_and_those_ibp(name, norm):
    (model, images, labels), radius = case(name), {"linf": 0.05, "l2": 0.5, "l1": 2}[norm]
    ibp = intervals.margins(
        checked_graph(model, images), intervals.Box.around(images, radius), labels
    )
    plain, stepped = (
        bounds_of(model, images, labels, radius, norm, steps=steps, every=True).lower
        for steps in (0, 5)
    )
    for looser, tighter in [(ibp.lower, plain), (plain, stepped)]:
        assert (tighter >= looser - 1e-4).all()
        assert (tighter > looser + 1e-3).any()
    threat, repeated = pr.Threat(norm=norm, radius=radius), images.repeat(100, 1, 1, 1)
    points = threat.sample(repeated, torch.Generator().manual_seed(0))
    assert (true_margins(model, points, labels.repeat(100)) >= stepped.repeat(100, 1) - 1e-12).all()


def scalar_network(*layers):
    """Return linear layers of one pixel with ReLUs between, from each one's weight and bias."""
    model = nn.Sequential(nn.Flatten())
    for weight, bias in layers:
        model.extend([nn.Linear(len(weight[0]), len(weight)), nn.ReLU()])
        model[-2].load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return model[:-1].eval()


def test_steps_find_the_slope_that_neither_adaptive_lines_nor_intervals_have():
    """relu(z) − z/2 + 0.1 is at least 0.1. Only the lower slope 1/2 shows that."""
    model = scalar_network(([[1.0], [1.0]], [-0.4, 1.0]), ([[1.0, -0.5], [0.0, 0.0]], [0.8, 0.0]))
    given = model, torch.full((1, 1, 1, 1), 0.5), torch.tensor([0]), 0.5
    assert bounds_of(*given).lower[0, 1] == pytest.approx(-0.1)
    assert bounds_of(*given, steps=1).lower[0, 1] == pytest.approx(0.1)


@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2), ("l1", np.inf)])
def test_a_linear_model_gets_its_dual_norm(norm, dual):
    model, images, labels = case("mlp")
    model, images = model[0], 0.3 + 0.4 * images
    weight = model[1].weight.detach()
    lengths = np.linalg.norm(weight[labels, None] - weight, dual, axis=2)
    expected = true_margins(model, images, labels).numpy() - 0.25 * lengths
    found = bounds_of(model, images, labels, 0.25, norm, steps=5, every=True)
    np.testing.assert_allclose(found.lower, expected, atol=1e-12)


@pytest.mark.parametrize("norm", ["l2", "l1"])
def test_a_ball_that_covers_the_pixel_range_gets_the_ranges_bound(norm):
    model, images, labels = case("mlp")
    whole = bounds_of(model, images, labels, 1.0).lower
    torch.testing.assert_close(bounds_of(model, images, labels, 200.0, norm).lower, whole)


def test_stopping_at_a_proof_verifies_the_same_images():
    model, images, labels = case("mlp", 40)
    full, early = (
        bounds_of(model, images, labels, 0.2, steps=3, every=every) for every in (True, False)
    )
    assert 0 < full.verified(labels).sum() < len(labels)
    assert torch.equal(early.open_classes(labels), full.open_classes(labels))


def test_exploded_intervals_leave_no_slack_behind():
    """The margin is 1 + relu(10⁶·(x − x) − 1), whose interval has its centre at 5·10⁵."""
    model = scalar_network(
        ([[1.0], [1.0]], [1.0, 1.0]), ([[1e6, -1e6]], [-1.0]), ([[1.0], [0.0]], [1.0, 0.0])
    )
    labels = torch.tensor([0])
    found = bounds_of(model, torch.full((1, 1, 1, 1), 0.5), labels, 0.5)
    assert found.slack == pytest.approx(1e-4)
    assert found.verified(labels)


def test_a_weight_that_is_not_a_number_proves_nothing():
    model, images, labels = case("mlp")
    model[2].weight.data[0, 0] = torch.nan
    assert not bounds_of(model, images, labels, 1e-6, steps=2).verified(labels).any()
