import pytest
import torch

import pacrobust as pr
from tests.builtin.attacks.toys import L2, LINF, Function, attack, linear, margin, worst_margin


@pytest.mark.parametrize("threat", [LINF, L2], ids=["linf", "l2"])
def test_it_nears_the_worst_case_of_a_linear_model_without_a_gradient(threat):
    model, images, labels = linear(2)
    points = attack(
        "square", Function(lambda x: model(x).detach()), images, labels, threat, queries=900
    )
    clean = margin(model, images, labels)
    share = (margin(model, points, labels) - clean) / (
        worst_margin(model, images, labels, threat) - clean
    )
    assert share.min() > 0.9


def test_in_l1_it_finds_the_pixel_that_matters():
    model = Function(lambda x: torch.stack([0.8 - x[:, 0, 2, 1], 0 * x[:, 0, 0, 0]], 1))
    images, labels = torch.full((16, 1, 4, 4), 0.5), torch.zeros(16, dtype=torch.long)
    points = attack("square", model, images, labels, pr.Threat(norm="l1", radius=0.4), early=True)
    assert (points[:, 0, 2, 1] > 0.8).all()


def test_an_image_leaves_once_it_is_wrong():
    inner, images, labels = linear(2)
    model = Function(inner)
    points = attack("square", model, images, labels, LINF, early=True, queries=300)
    robust = worst_margin(inner, images, labels, LINF) < 0
    assert torch.equal(margin(inner, points, labels) < 0, robust)
    assert (len(model.seen), len(model.seen[-1])) == (300, robust.sum())


def test_no_query_repeats_the_point_that_it_holds():
    model = Function(lambda x: torch.zeros(len(x), 2))  # every move ties, and so is taken
    attack("square", model, torch.full((8, 1, 4, 4), 0.5), torch.zeros(8).long(), LINF, queries=200)
    seen = torch.stack(model.seen).flatten(2)
    assert (seen[1:] != seen[:-1]).any(2).all()
