import pytest
import torch
from scipy import stats

import pacrobust as pr
from tests.builtin.attacks.toys import attack

GREY = torch.full((2000, 1, 4, 4), 0.5)


def draw(threat, **options):
    return (attack("random", None, GREY, None, threat, **options) - GREY).flatten(1)


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({}, stats.uniform(-0.2, 0.4)),
        ({"distribution": "gaussian"}, stats.norm(scale=0.1)),
        ({"distribution": "laplace"}, stats.laplace(scale=0.1)),
        ({"distribution": "gaussian", "scale": 2}, stats.norm(scale=0.4)),
    ],
)
def test_linf_noise_follows_its_law_with_the_tails_on_the_faces(options, law):
    noise = draw(pr.Threat(radius=0.2), **options)
    for level in torch.linspace(-0.1999, 0.1999, 21).tolist():
        assert (noise <= level).float().mean() == pytest.approx(law.cdf(level), abs=0.01)
    assert noise.abs().max() <= 0.2 + 1e-6
    assert (noise.T.corrcoef() - torch.eye(16)).abs().max() < 0.1


@pytest.mark.parametrize(
    ("distribution", "law"), [("gaussian", stats.norm), ("laplace", stats.laplace)]
)
def test_l2_noise_shares_the_scale_among_the_pixels(distribution, law):
    noise = draw(pr.Threat(norm="l2", radius=0.4), distribution=distribution, scale=0.1)
    assert stats.kstest(noise.flatten(), law(scale=0.1 * 0.4 / 4).cdf).pvalue > 0.01


def test_l2_noise_that_leaves_the_ball_is_scaled_back_onto_it():
    lengths = draw(pr.Threat(norm="l2", radius=0.4), distribution="gaussian", scale=1).norm(dim=1)
    assert (lengths > 0.4 - 1e-6).float().mean() == pytest.approx(stats.chi2(16).sf(16), abs=0.04)
    assert lengths.max() <= 0.4 + 1e-6
