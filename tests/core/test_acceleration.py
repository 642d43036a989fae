from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.core import acceleration
from pacrobust.core.acceleration import VARIABLE
from pacrobust.curvature.cpu.double_backward import _Rules
from pacrobust.curvature.differences import Differences
from pacrobust.evaluation.cpu.batches import cache_sized
from pacrobust.evaluation.cpu.layers import BatchLastConv2d, FrozenBatchNorm
from tests.training.toys import convolutional_trainer, method_of

FAST_PATHS = {
    "double backward": (_Rules, "__torch_function__"),
    "differences": (Differences, "__call__"),
    "batch norm": (FrozenBatchNorm, "forward"),
}
if BatchLastConv2d.suits(nn.Conv2d(1, 1, 1)):
    FAST_PATHS["convolution"] = (BatchLastConv2d, "forward")


def measure():
    """Return the robust flags, the top eigenvalues, and the fast paths that were taken."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 4, 3), nn.ReLU(), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, 3)]
    model, images = nn.Sequential(*layers).eval(), torch.rand(48, 1, 6, 6)
    data = (images, model(images).argmax(1))
    with pytest.MonkeyPatch.context() as patch:
        spies = {}
        for name, (owner, method) in FAST_PATHS.items():
            original = getattr(owner, method)
            spies[name] = mock.create_autospec(original, side_effect=original)
            patch.setattr(owner, method, spies[name])
        score = pr.evaluate(model, data, radius=0.03, attacks=["pgd"])
        solver = {"name": "lanczos", "products": "differences"}
        probe = pr.probe(
            model,
            data,
            radius=0.03,
            top=2,
            batch_size=8,
            estimator=solver,
            lr=0.01,
            momentum=0,
            weight_decay=0,
        )
    return score.robust, probe.eigenvalues, {name for name, spy in spies.items() if spy.called}


def test_one_switch_turns_off_every_cpu_acceleration_and_the_results_stay(monkeypatch):
    robust, eigenvalues, taken = measure()
    assert 0 < robust.mean() < 1
    assert taken == set(FAST_PATHS)
    assert len(cache_sized(torch.zeros(200))) == 2
    monkeypatch.setenv(VARIABLE, "no-cpu")
    plain_robust, plain_eigenvalues, taken = measure()
    assert taken == set()
    assert len(cache_sized(torch.zeros(200))) == 1
    assert plain_robust.tolist() == robust.tolist()
    np.testing.assert_allclose(plain_eigenvalues, eigenvalues, rtol=1e-3)


def test_a_misspelt_accelerator_is_refused(monkeypatch):
    monkeypatch.setenv(acceleration.VARIABLE, "fused,graphs")
    with pytest.raises(pr.InputError, match=r"'graphs'.*graph"):
        convolutional_trainer(method_of())
