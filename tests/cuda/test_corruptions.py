"""Corruptions on a CUDA device."""

import attrs
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.core.distorting import candidates
from pacrobust.core.precision import true_float32
from pacrobust.testing import check
from tests.small import random_split

GENERATED = {"name": "generated", "severities": [4]}
SPATIAL = {"name": "spatial", "rotations": 3, "translations": 3}
IMAGES = torch.rand(12, 1, 4, 4, generator=torch.Generator().manual_seed(0))


def create(table):
    options = dict(table)
    return pr.registry.create("corruption", options.pop("name"), **options)


@attrs.frozen(kw_only=True)
class Stored(pr.Corruption):
    def distortions(self, data, root):
        return [pr.Distortion("other", images=random_split(12, classes=2))]


class Bright(nn.Module):
    def __init__(self, noise=0.0):
        super().__init__()
        self.noise = noise

    def forward(self, images):
        lead = images.mean((1, 2, 3)) - 0.5
        return torch.stack([-lead, lead + self.noise * torch.randn_like(lead)], 1)


@pytest.mark.parametrize("table", [GENERATED, SPATIAL], ids=lambda table: table["name"])
def test_a_built_in_keeps_its_contract(table, cuda):
    check(create(table), device=cuda).require()


def test_the_device_meets_the_images_of_the_cpu(cuda):
    corruption = create(GENERATED)
    for each in corruption.distortions(None, None):
        with true_float32(torch.device(cuda)):
            (ours,), (theirs,) = (
                candidates(corruption, each, x, 0) for x in (IMAGES.to(cuda), IMAGES)
            )
        torch.testing.assert_close(ours.cpu(), theirs, atol=1e-4, rtol=0)


def scores(model, device, *corruptions):
    data, options = (IMAGES, IMAGES.mean((1, 2, 3)).gt(0.5).long()), {"radius": 0.1, "attacks": []}
    return pr.evaluate(model, data, device=device, corruptions=corruptions, **options).corruptions


def test_the_device_gives_the_verdicts_of_the_cpu(cuda):
    ours, theirs = (scores(Bright(), device, SPATIAL, Stored()) for device in (cuda, "cpu"))
    assert [each.correct.shape for each in ours.values()] == [(3, 12), (1, 12)]
    assert all((ours[label].correct == theirs[label].correct).all() for label in theirs)


def test_a_random_model_with_little_noise_keeps_them(cuda):
    turns = SPATIAL | {"pixels": 0, "size": 4}
    (ours,), (theirs,) = (scores(Bright(noise), cuda, turns).values() for noise in (1e-3, 0))
    assert (ours.correct == theirs.correct).all()
