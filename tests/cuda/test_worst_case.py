"""The certificate of worst-case risk on a CUDA device."""

import pytest
import torch
from torch import nn

import pacrobust as pr

IMAGES = torch.rand(40, 1, 4, 4, generator=torch.Generator().manual_seed(0))
DATA = IMAGES, IMAGES[:, 0, 0, :3].argmax(1)


@pytest.mark.parametrize(("prior", "verifier"), [("initial", "ibp"), ("trained", "crown")])
def test_the_worst_case_is_certified(prior, verifier, cuda):
    options = {"train": {"epochs": 1}} if prior == "trained" else {}
    options |= {"attack": "fgsm", "epochs": 1, "draws": 2, "prior": prior, "verifier": verifier}
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 3)
    found = pr.certify(nn.Sequential(*layers), DATA, radius=0.001, device=cuda, **options)
    assert found.sampled_risk < 1, "nothing was verified"
    assert next(found.draw().parameters()).is_cuda
