import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from tests.builtin.attacks.toys import (
    LINF,
    Function,
    attack,
    both_norms,
    convolutional,
    linear,
    margin,
    worst_margin,
)


def parts(model, images, labels, threat=LINF, **options):
    """Return the name of the part that broke each image, or "" for a robust one."""
    ensemble = pr.registry.create("attack", "ensemble", **options)
    points, part = ensemble.perturb_in_parts(
        model, images, labels, threat, generator=torch.Generator().manual_seed(0), stop_early=True
    )
    wrong = (model(points).argmax(1) != labels).numpy()
    return np.where(wrong, np.array(ensemble.part_names)[part], "")


def passes(model):
    return sum(map(len, model.seen))


@both_norms
@pytest.mark.parametrize("classes", [2, 3, 10, 1000])
def test_it_breaks_exactly_the_images_of_a_linear_model_that_can_be_broken(classes, threat):
    model, images, labels = linear(classes)
    threat = pr.Threat(norm=threat.norm, radius=threat.radius / (4 if classes > 2 else 1))
    robust = (worst_margin(model, images, labels, threat) < 0).numpy()
    assert 0.1 < robust.mean() < 0.9
    assert np.array_equal(parts(model, images, labels, threat, passes=300) == "", robust)


def test_in_l1_too():
    model, images, labels = linear(5)
    weight, radius = model[1].weight.detach(), 0.1
    lead = weight[None] - weight[labels, None]
    worst = (lead * images.flatten(1)[:, None]).sum(2) + radius * lead.abs().amax(2)
    robust = (worst <= 0).all(1).numpy()
    assert 0.1 < robust.mean() < 0.9
    found = parts(model, images, labels, pr.Threat(norm="l1", radius=radius), passes=300)
    assert np.array_equal(found == "", robust)


@pytest.mark.parametrize(
    ("mask", "part"),
    [
        (lambda model, x: model(x), "apgd-ce"),
        (lambda model, x: model(2 * x.detach() - x), "square"),  # the gradient is reversed
        (lambda model, x: (1e4 * model(x)).softmax(1), "boundary"),
    ],
    ids=["honest", "reversed", "saturated"],
)
def test_it_says_which_part_broke_each_image(mask, part):
    model, images, labels = linear(2)
    robust = (worst_margin(model, images, labels, LINF) < 0).numpy()
    found = parts(Function(lambda x: mask(model, x)), images, labels)
    assert np.array_equal(found == "", robust)
    assert np.mean(found[~robust] == part) > 0.5


def test_a_class_that_cross_entropy_overlooks_is_found_by_a_targeted_run():
    def logits(x):
        up = x.flatten(1)[:, 0] - 0.5
        return torch.stack([0 * up, 2 * up - 0.5, -9 - 200 * up], 1)

    images, labels = torch.full((32, 1, 2, 2), 0.5), torch.zeros(32, dtype=torch.long)
    assert {"apgd-t"} <= set(parts(Function(logits), images, labels)) <= {"apgd-t", "apgd-ce"}


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("budget", [10, 30, 100, 400])
def test_the_budget_holds_where_nothing_tells_it_to_stop(budget, early):
    noise = torch.Generator().manual_seed(0)

    def tempting(x):
        lead = -1 / (1 + len(model.seen)) - 1e-3 * torch.rand(len(x), generator=noise)
        return torch.stack([0 * x.sum((1, 2, 3)), lead], 1)

    model, images = Function(tempting), torch.full((10, 1, 4, 4), 0.5)
    attack("ensemble", model, images, torch.zeros(10).long(), LINF, early=early, passes=budget)
    assert budget / 2 < passes(model) / 10 <= budget


def test_passes_go_to_the_images_that_are_near_falling():
    def cost(lead):
        model = Function(lambda x: torch.stack([0 * x[:, 0, 0, 0], x.mean((1, 2, 3)) - lead], 1))
        images, labels = torch.full((4, 1, 8, 8), 0.5), torch.zeros(4, dtype=torch.long)
        attack("ensemble", model, images, labels, LINF, early=True)
        return passes(model) / 4

    broken, near, far = cost(0.51), cost(0.551), cost(1.5)
    assert broken < 5
    assert far < 100
    assert near > 4 * far


def test_without_an_early_stop_the_loss_is_raised_to_its_top():
    model, images, labels = linear(2)
    points = attack("ensemble", model, images, labels, LINF, passes=100)
    expected = worst_margin(model, images, labels, LINF)
    assert torch.allclose(margin(model, points, labels), expected, atol=1e-5)


def test_a_model_that_depends_on_its_batch_is_always_given_a_whole_one():
    inner, images, labels = linear(3, count=8)
    norm = nn.BatchNorm1d(3, track_running_stats=False)
    model = Function(lambda x: norm(inner(x)))
    attack("ensemble", model, images, labels, LINF, passes=120)
    assert {len(batch) for batch in model.seen} == {8}
    assert passes(model) <= 8 * 120


@both_norms
def test_the_generator_alone_decides(threat):
    model, images, labels = convolutional(4)
    first, again, other = (
        attack("ensemble", model, images, labels, threat, seed=seed, early=True, passes=20)
        for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_it_does_not_train():
    model, images, labels = linear(2)
    with pytest.raises(pr.InputError, match="Train with pgd or apgd"):
        attack("ensemble", model, images, labels, LINF, climb=lambda logits, _: logits[:, 0])


def test_a_score_on_a_cuda_device_is_exact_and_names_the_parts(cuda):
    model, images, labels = linear(2, count=16)
    robust = (worst_margin(model, images, labels, LINF) < 0).numpy()
    brief = {"name": "ensemble", "passes": 16}
    score = pr.evaluate(model, (images, labels), radius=LINF.radius, attacks=brief, device=cuda)
    (outcome,) = score.attacks.values()
    assert np.array_equal(score.robust, robust)
    assert np.array_equal(outcome.broken_by == "", robust)


def test_square_keeps_its_share_however_many_targets_there_are():
    inner, images, labels = linear(100, count=4)
    model = Function(inner)
    calls = []
    model.register_forward_pre_hook(lambda _, x: calls.append(x[0].requires_grad))
    tiny = pr.Threat(radius=1e-6)
    attack("ensemble", model, images, labels, tiny, early=True, passes=200, targets=99)
    assert not any(calls[-50:])


def test_square_goes_on_across_a_plateau():
    def label_only(x):
        far = (x[:, :, :, :3].amin((1, 2, 3)) > 0.52) & (x[:, :, :, 3:].amax((1, 2, 3)) < 0.48)
        return torch.stack([~far, far], 1).float()

    images, labels = torch.full((16, 1, 1, 7), 0.5), torch.zeros(16, dtype=torch.long)
    assert (parts(Function(label_only), images, labels) != "").all()


def test_without_gradients_too_the_loss_is_raised_past_the_first_error():
    model, images, labels = linear(2)
    points = attack("ensemble", Function(lambda x: model(x).detach()), images, labels, LINF)
    expected = worst_margin(model, images, labels, LINF)
    assert (expected - margin(model, points, labels)).median() < 0.05 * expected.std()
