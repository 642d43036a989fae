import numpy as np
import pytest
import torch
from torch import nn

from tests.builtin.measurements.toys import measured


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
