"""A smoothed linear classifier is that classifier, so its true radius is the plane's distance."""

import pytest
import torch
from scipy import stats
from torch import nn

import pacrobust as pr
from pacrobust_builtin.verifiers.smoothing import Smoothing

NORMAL = torch.tensor([0.6, -0.8])


class Plane(nn.Module):
    def forward(self, images):
        side = (images.flatten(1) - 0.5) @ NORMAL
        return torch.stack([side, -side], 1)


def certify(distances, model=None, radius=0.1, **options):
    images = (0.5 + distances[:, None] * NORMAL).view(-1, 1, 1, 2)
    labels, generator = torch.zeros(len(images), dtype=torch.int64), torch.Generator()
    threat = pr.Threat(norm="l2", radius=radius)
    verifier = pr.registry.create("verifier", "smoothing", **options)
    return verifier.verify(
        model or Plane(), images, labels, threat, generator=generator.manual_seed(0)
    )


def false_share(distance, model=None, count=4000):
    """The share of certificates at confidence 0.8 that claim too much."""
    options = {"draws": 100, "selection_draws": 100, "confidence": 0.8}
    proof = certify(torch.full((count,), distance), model, **options)
    return ((proof.predictions == 1) | (proof.radii > distance)).float().mean()


ALLOWED = stats.binom.ppf(0.999, 4000, 0.2) / 4000


@pytest.mark.parametrize("distance", [0.002, 0.1, 0.3])
def test_the_radius_is_too_large_about_as_often_as_the_confidence_allows_and_no_more(distance):
    assert 0.1 < false_share(distance) <= ALLOWED


def test_an_estimate_in_place_of_the_bound_is_too_large_too_often(monkeypatch):
    monkeypatch.setattr(stats.beta, "ppf", lambda _, wins, losses: wins / (wins + losses))
    assert false_share(0.1) > ALLOWED


def test_counting_the_votes_that_chose_the_class_is_too_large_too_often(monkeypatch):
    votes = Smoothing._votes

    def same_draws(self, *arguments):
        return votes(self, *arguments[:-1], arguments[-1].manual_seed(0))

    monkeypatch.setattr(Smoothing, "_votes", same_draws)
    assert false_share(0.002) > ALLOWED


def test_many_draws_come_close_to_the_true_radius_even_at_the_edge_of_the_pixel_range():
    distances = torch.tensor([0.0, 0.05, 0.3, 0.6, -0.3])
    proof = certify(distances, sigma=0.5)
    assert proof.predictions.tolist() == [-1, 0, 0, 0, 1]
    assert proof.verified.tolist() == [False, False, True, True, False]
    assert (proof.radii <= distances.abs()).all()
    torch.testing.assert_close(proof.radii, distances.abs(), atol=0.015, rtol=0)


def test_unanimous_votes_give_the_closed_form():
    proof = certify(torch.tensor([0.5]), sigma=0.01, draws=1000)
    assert proof.radii.item() == pytest.approx(0.01 * stats.norm.ppf(0.001 ** (1 / 1000)))


@pytest.mark.parametrize("confidence", [0.999, 0.1])
def test_a_nan_is_no_vote(confidence):
    def model(images):
        return Plane()(images) * torch.tensor([torch.nan, 1])

    proof = certify(torch.tensor([0.5]), model, draws=10, confidence=confidence)
    assert (proof.predictions.item(), proof.radii.item(), proof.verified.item()) == (-1, 0, False)


def test_a_model_that_draws_once_a_pass_gives_independent_votes():
    generator = torch.Generator().manual_seed(1)

    def coin(images):
        return torch.randn(2, generator=generator).expand(len(images), 2)

    for _ in range(6):
        assert certify(torch.tensor([0.5]), coin, draws=100).predictions.item() == -1


def test_memory_does_not_grow_with_the_draws():
    sizes = []

    def model(images):
        sizes.append(len(images))
        return Plane()(images)

    certify(torch.zeros(4), model, draws=300_000)
    assert max(sizes) < 300_000
    assert sum(size for size in sizes if size > 3) == 4 * 300_100


def test_draws_that_could_never_certify_are_refused():
    with pytest.raises(pr.InputError, match="draws to at least 10"):
        Smoothing(draws=9)
    assert certify(torch.tensor([0.5]), sigma=0.01, draws=10).predictions.item() == 0
