import pytest
import torch
from scipy import stats

import pacrobust as pr
from pacrobust_builtin.methods.gaussian import Gaussian


def test_the_model_sees_unclipped_gaussian_noise_whatever_the_threat():
    images, rows = torch.ones(100, 1, 8, 8), torch.zeros(100, dtype=torch.int64)
    context = pr.Context(threat=pr.Threat(radius=0.01), generator=torch.Generator().manual_seed(0))
    method, seen = Gaussian(sigma=0.5), []

    def model(noisy):
        seen.append(noisy)
        return noisy[:, 0, 0, :2]

    batch = method.perturb(model, pr.Batch(images=images, labels=rows, indices=rows), context)
    losses = method.loss(model, batch)
    (noisy,) = seen
    assert stats.kstest(noisy.flatten(), stats.norm(1, 0.5).cdf).pvalue > 0.01
    assert losses == pytest.approx((noisy[:, 0, 0, 1] - noisy[:, 0, 0, 0]).exp().log1p(), abs=1e-6)
    assert batch.adversarial is images
