import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch import nn

import pacrobust as pr
from pacrobust.core.network import Network
from pacrobust.core.splits import make_splits
from pacrobust.core.streams import Streams
from pacrobust.measuring.measurements import take
from tests.small import CPU, random_split

STD = 0.25


def measured(name, module, norm="linf", **options):
    # 200 images make two batches of unequal size.
    data = pr.Data(train=random_split(200), test=random_split(30, seed=1), classes=tuple("abc"))
    snapshot = pr.Snapshot(
        network=Network(module, pr.Normalization(0.0, STD), CPU),
        splits=make_splits(data, train_size=None, test_size=None, validation=0),
        threat=pr.Threat(norm=norm, radius=0.1),
        method=pr.registry.create("method", "standard"),
        streams=Streams(0, CPU),
        attack=pr.registry.create("attack", "fgsm"),
        restore=pytest.fail,
    )
    return take(pr.registry.create("measurement", name, **options), snapshot), snapshot


@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2)])
@pytest.mark.parametrize("size", [1000, 12])
def test_a_linear_models_input_gradient_is_its_weights_times_its_error(norm, dual, size):
    linear, weights = nn.Linear(16, 3, bias=False), np.random.default_rng(0).normal(size=(3, 16))
    linear.weight.data = torch.tensor(weights * STD, dtype=torch.float32)
    module = nn.Sequential(nn.Flatten(), nn.Dropout(0.5), linear)
    taken, snapshot = measured("input-gradient-norm", module, norm, size=size)
    for split in ("train", "test"):
        batches = list(snapshot.batches(split, size))
        images = np.concatenate([batch.images.flatten(1) for batch in batches])
        labels = np.concatenate([batch.labels for batch in batches])
        gradients = (softmax(images @ weights.T, axis=1) - np.eye(3)[labels]) @ weights
        for name, order in (("l2", 2), ("dual", dual)):
            expected = np.linalg.norm(gradients, order, axis=1).mean()
            assert taken.values[f"{split}_{name}"] == pytest.approx(expected, rel=1e-5)


def test_weight_norms_are_not_squared_and_count_each_parameter_once():
    module = nn.Module()
    module.scale = nn.Parameter(torch.empty(1))
    module.block = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(8))
    module.tied = module.block[0]
    module.wide = nn.Linear(2000, 2000, bias=False)
    for parameter in module.parameters():
        nn.init.constant_(parameter, -0.1)
    taken, _ = measured("weight-norm", module)
    assert taken.ticks == {"by_layer": ["scale", "block.0", "block.1", "wide"]}
    assert taken.values["by_layer"] == pytest.approx([0.1, 0.3, 0.4, 200], rel=1e-7)
    assert taken.values["total"] == pytest.approx(0.1 * np.sqrt(1 + 9 + 16 + 2000**2), rel=1e-7)
