import pytest
import torch
from scipy import stats

import pacrobust as pr
from tests.builtin.attacks.toys import attack
from tests.small import bench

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


@pytest.mark.parametrize(("pixel", "low", "high"), [(0.0, 0, 0.2), (0.5, 0.3, 0.7), (0.9, 0.7, 1)])
def test_noise_inside_the_pixel_range_is_uniform_there_and_piles_up_nowhere(pixel, low, high):
    images = torch.full((500, 1, 4, 4), pixel)
    points = attack("random", None, images, None, pr.Threat(radius=0.2), boundary="inside")
    assert stats.kstest(points.flatten(), stats.uniform(low, high - low).cdf).pvalue > 0.01


def test_noise_inside_the_pixel_range_is_refused_where_it_is_not_defined(tmp_path):
    with pytest.raises(pr.InputError, match="for uniform noise"):
        draw(pr.Threat(), boundary="inside", distribution="gaussian")
    settings = {"norm": "l2", "radii": [1.0], "noise": {"boundary": "inside"}}
    with pytest.raises(pr.InputError, match=r"evaluate.pr.noise: .*L∞"):
        bench(tmp_path, evaluate__pr=settings)
    assert not (tmp_path / "out/at-seed0").exists()
