import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pacrobust as pr
from pacrobust_builtin.attacks.objectives import log_odds
from tests.builtin.attacks.toys import (
    LINF,
    Function,
    attack,
    convolutional,
    grey_pixels,
    linear,
    margin,
    profile,
)

WIDE = pr.Threat(radius=0.3)


def second_logit(logits, rows):
    return logits[:, 1]


def test_training_is_the_textbook_loop_under_batch_statistics_with_no_extra_pass():
    model, images, labels = convolutional(4)
    watched = Function(model.train())
    batch = pr.Batch(images=images, labels=labels, indices=torch.arange(len(labels)))
    points = attack("pgd", watched, images, labels, LINF, climb=batch.cross_entropy, steps=5)
    assert len(watched.seen) == 5

    expected = watched.seen[0]
    for _ in range(5):
        expected.requires_grad_()
        F.cross_entropy(model(expected), labels).backward()
        shift = expected.detach() + 0.0125 * expected.grad.sign() - images
        expected = (images + shift.clamp(-0.05, 0.05)).clamp(0, 1)
    torch.testing.assert_close(points, expected)


def test_training_takes_the_last_iterate_and_evaluation_the_highest():
    model = profile([0.2, 0.62, 0.8], [-9, -1, -9])
    call = ("pgd", model, *grey_pixels(1), WIDE)
    walk = {"start": "none", "step_size": 0.1}  # 0.5, 0.6, 0.7
    assert attack(*call, steps=2, climb=second_logit, **walk).item() == pytest.approx(0.7)
    assert attack(*call, steps=2, **walk).item() == pytest.approx(0.6)
    assert attack(*call, steps=1, **walk).item() == pytest.approx(0.6)


def test_a_misclassified_point_beats_a_correct_one_of_higher_loss():
    def logits(x):  # at 0.5: (0, 0.1, −9), with loss 0.74; at 0.8: (0, −0.1, −0.1), with loss 1.03
        moved = (x.flatten() - 0.5) / 0.3
        first = 0.1 + 0.1 * moved - 0.3 * moved**2
        return torch.stack([0 * moved, first, -9 + 8.9 * moved], dim=1)

    model = Function(logits)
    points = attack("pgd", model, *grey_pixels(1), WIDE, start="none", steps=1, step_size=0.3)
    assert [batch.item() for batch in model.seen] == pytest.approx([0.5, 0.8])
    assert points.item() == 0.5


@pytest.mark.parametrize("call", [{}, {"early": True}, {"climb": second_logit}])
def test_restarts_that_break_different_examples_all_count(call):
    model = profile([0.2, 0.5, 0.8], [-0.5, -1, 1])  # only a start above 0.5 finds the way
    images, labels = grey_pixels(400)

    def broken(restarts):
        points = attack("pgd", model, images, labels, WIDE, restarts=restarts, **call)
        return margin(model, points, labels) > 0

    once, twice = broken(1), broken(2)
    assert twice[once].all()
    assert once.float().mean() == pytest.approx(0.5, abs=0.07)
    assert twice.float().mean() == pytest.approx(0.75, abs=0.07)


@pytest.mark.parametrize(("name", "options"), [("pgd", {"restarts": 2}), ("apgd", {"steps": 12})])
def test_stopping_early_saves_work_and_keeps_every_verdict(name, options):
    model, images, labels = convolutional(4, count=64)
    threat = pr.Threat(radius=0.03)
    whole, early = Function(model), Function(model)
    expected = margin(model, attack(name, whole, images, labels, threat, **options), labels) > 0
    points = attack(name, early, images, labels, threat, early=True, **options)
    assert torch.equal(margin(model, points, labels) > 0, expected)
    assert 0 < len(early.seen[-1]) == (~expected).sum() < len(images)


@pytest.mark.parametrize("threat", [pr.Threat(radius=0.03), pr.Threat(norm="l2", radius=0.25)])
def test_a_refilled_batch_stays_full_and_gives_each_example_its_own_steps(threat):
    model, images, labels = convolutional(4, count=400)
    watched, options = Function(model), {"steps": 5, "start": "none", "early": True}
    points = attack("pgd", watched, images, labels, threat, **options)
    pieces = zip(images.split(50), labels.split(50), strict=True)
    alone = torch.cat([attack("pgd", model, *piece, threat, **options) for piece in pieces])
    torch.testing.assert_close(points, alone)
    resisted = margin(model, points, labels) < 0
    last = attack(
        "pgd", model, images, labels, threat, climb=log_odds(labels), steps=5, start="none"
    )
    assert 0.1 < resisted.float().mean() < 0.9
    torch.testing.assert_close(points[resisted], last[resisted])
    sizes = list(map(len, watched.seen))
    assert sizes[:-5] == [128] * (len(sizes) - 5)


def test_an_objective_is_told_the_original_rows_of_a_shrinking_batch():
    model, images, labels = linear(3)
    watched, sizes = Function(model), set()

    def objective(logits, rows):
        assert (watched.seen[-1] - images[rows]).abs().max() <= LINF.radius + 1e-6
        sizes.add(len(rows))
        return F.cross_entropy(logits, labels[rows], reduction="none")

    attack("pgd", watched, images, labels, LINF, climb=objective, early=True)
    assert len(sizes) > 2


@pytest.mark.parametrize(("option", "end"), [(None, 0.2), ("ce", 0.8), ("cw", 0.8)])
def test_a_named_objective_overrides_the_callers(option, end):
    call = ("pgd", profile([0, 1], [-1, 1]), *grey_pixels(1), WIDE)
    point = attack(*call, objective=option, climb=lambda logits, rows: -logits[:, 1])
    assert point.item() == pytest.approx(end)


def test_the_gaussian_start_is_a_thousandth_wide():
    _, images, labels = linear(2, count=500)
    model = Function(nn.Flatten())
    attack("pgd", model, images, labels, LINF, start="gaussian", steps=1)
    assert (model.seen[0] - images).std() == pytest.approx(0.001, rel=0.03)


def test_fgsm_steps_one_and_a_quarter_radii_from_a_random_start():
    model = profile([0, 1], [-9, -1])
    call = ("fgsm", model, *grey_pixels(50), WIDE)
    points = attack(*call, random_start=True, climb=second_logit)
    (start,) = model.seen
    assert start.min() < 0.3 < 0.7 < start.max()
    torch.testing.assert_close(points, (start + 0.375).clamp(max=0.8))
