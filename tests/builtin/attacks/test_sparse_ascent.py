"""The attacks under L1."""

import numpy as np
import pytest
import torch
from scipy import optimize, stats

import pacrobust as pr
from pacrobust_builtin.attacks.adaptive_ascent import adaptive_ascent
from pacrobust_builtin.attacks.objectives import log_odds
from pacrobust_builtin.attacks.problem import Problem
from tests.builtin.attacks.toys import Function, attack, convolutional, linear, margin
from tests.small import bench

L1 = pr.Threat(norm="l1", radius=2.5)


def on_faces():
    """Return a linear model, and images with half of their pixels at 0 or 1."""
    model, images, _ = linear(2, count=12)
    images = (4 * images - 1.5).clamp(0, 1)
    return model, images, model(images).argmax(1)


def best_gain(slope, pixels):
    room = np.where(slope > 0, 1 - pixels, pixels)
    bounds = np.stack([0 * room, room], 1)
    return -optimize.linprog(-np.abs(slope), [np.ones(16)], [L1.radius], bounds=bounds).fun


@pytest.mark.parametrize(
    ("name", "options", "share"),
    [
        ("fgsm", {}, 0.999),
        ("fgsm", {"random_start": True}, 0.999),
        ("pgd", {}, 0.85),
        ("apgd", {"steps": 40, "losses": ["ce"]}, 0.97),
    ],
)
def test_the_linear_programmes_optimum_is_neared(name, options, share):
    model, images, labels = on_faces()
    points = attack(name, model, images, labels, L1, **options)
    weight = model[1].weight.detach().numpy()
    pairs = zip(images.flatten(1).numpy(), labels, strict=True)
    best = np.array([best_gain(weight[1 - y] - weight[y], x) for x, y in pairs])
    gain = (margin(model, points, labels) - margin(model, images, labels)).numpy()
    assert (gain <= best + 1e-4).all()
    assert (gain / best).mean() >= share


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize("steps", [0, 3, 20])
def test_a_run_yields_a_point_of_the_ball_for_each_pass(steps, stop_early):
    model, images, labels = convolutional(4)
    threat, watched = pr.Threat(norm="l1", radius=0.3), Function(model)
    problem = Problem(watched, images, labels, threat, log_odds(labels))
    run = list(adaptive_ascent(problem, images, problem.all_rows(), steps, stop_early=stop_early))
    assert len(run) == len(watched.seen) == steps + 1
    for iterate in run:
        assert threat.size(iterate.points - images[iterate.rows]).max() <= 0.3 + 1e-5
        torch.testing.assert_close(iterate.logits, model(iterate.points))


def test_laplace_noise_shares_the_scale_among_the_pixels():
    grey = torch.full((500, 1, 4, 4), 0.5)
    noise = attack("random", None, grey, None, L1, distribution="laplace", scale=0.1) - grey
    assert stats.kstest(noise.flatten(), stats.laplace(scale=0.1 * 2.5 / 16).cdf).pvalue > 0.01


@pytest.mark.usefixtures("short_autoattack")
def test_autoattack_breaks_what_the_closed_form_can():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
    images, threat = 0.3 + 0.4 * torch.rand(16, 1, 8, 8), pr.Threat(norm="l1", radius=0.25)
    model[1].bias.data = -model[1].weight.detach().sum(1) / 2
    labels, slope = model(images).argmax(1), model[1].weight.detach().diff(dim=0).abs().max()
    breakable = margin(model, images, labels) + threat.radius * slope > 0
    assert 0 < breakable.sum() < len(images)
    points = attack("autoattack", model, images, labels, threat)
    assert torch.equal(margin(model, points, labels) > 0, breakable)


def test_at_pr_refuses_before_it_trains(tmp_path):
    with pytest.raises(pr.InputError, match="'widest' does not support the L1 norm"):
        bench(tmp_path, method="at-pr", threat={"norm": "l1", "radius": 1})
    assert not (tmp_path / "out/at-seed0").exists()
