"""A class that is masked by a hugely negative logit changes no figure."""

import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from tests.builtin.attacks.toys import linear


class Masked(nn.Module):
    def __init__(self, inner, mask, noise=0.0):
        super().__init__()
        self.inner, self.mask, self.noise = inner, mask, noise

    def forward(self, images):
        logits = self.inner(images)
        if self.noise:
            logits = logits + self.noise * torch.randn_like(logits)
        return torch.cat([logits, torch.full_like(logits[:, :1], self.mask)], 1)


def test_a_random_model_is_still_seen_to_be_random():
    inner, images, labels = linear(3, count=32)
    with pytest.warns(pr.RobustnessWarning, match="answers differently"):
        score = pr.evaluate(Masked(inner, -1e9, 0.5), (images, labels), radius=1e-6, attacks="fgsm")
    assert score.robust_accuracy == score.clean_accuracy < 1


@pytest.mark.parametrize("norm", ["linf", "l1"])
def test_distances_stay_exact(norm):
    inner, images, labels = linear(3)
    plain, masked = (
        pr.evaluate(model, (images, labels), norm=norm, radius=0.01, attacks=[], curve=True)
        for model in (inner, Masked(inner, -1e9))
    )
    np.testing.assert_allclose(masked.distances, plain.distances, rtol=0.01)
