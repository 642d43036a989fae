import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pacrobust as pr
from tests.api.networks import Around
from tests.api.test_export_onnx import logits_of

pytestmark = pytest.mark.filterwarnings("error")

IMAGES = torch.rand(4, 2, 4, 4, generator=torch.Generator().manual_seed(0))
BY_CHANNEL = torch.tensor([0.3, 0.7]).view(2, 1, 1)


def shared(x):
    shifted = x - 0.5
    return shifted * 3 + shifted.relu()


PLAIN = {
    "nothing": lambda x: x,
    "normalised": lambda x: (x - BY_CHANNEL) / BY_CHANNEL,
    "reflected": lambda x: 2 * (BY_CHANNEL - x) + 1,
    "shared": shared,
    "windows": lambda x: F.avg_pool2d(x, 2),
    "padded": lambda x: F.avg_pool2d(x, 3, 2, 1),
    "global": lambda x: F.adaptive_avg_pool2d(x, 1),
    "mean": lambda x: x.mean((-1, -2)),
    "viewed": lambda x: x.view(x.size(0), -1).float() / 2,
}
UNUSUAL = {
    "Tanh": torch.tanh,
    "Div": lambda x: x / (1 + IMAGES[0]),
    "AveragePool": lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    "ReduceMean": lambda x: x.mean(1),
    "dilated Conv": lambda x: F.conv2d(x, torch.ones(1, 2, 2, 2), dilation=2),
    "grouped Conv": lambda x: F.conv2d(x, torch.ones(2, 1, 2, 2), groups=2),
}


def exported(folder, function, logits=3):
    torch.manual_seed(0)
    layer = nn.Linear(function(IMAGES)[0].numel(), logits)
    model = Around(layer, lambda inner, x: inner(function(x).flatten(1)) * 9)
    pr.export_onnx(model, (IMAGES, torch.arange(4) % 2), radius=0.1, images=1, out=folder / "out")
    file = onnx.load(folder / "out/onnx/model.onnx")
    found = logits_of(folder / "out", IMAGES)
    np.testing.assert_allclose(found[:, -logits:], model(IMAGES).detach(), atol=1e-4)
    return {node.op_type for node in file.graph.node}


@pytest.mark.parametrize("name", PLAIN)
def test_arithmetic_pooling_and_reshaping_become_what_marabou_reads(tmp_path, name):
    allowed = {"Conv", "BatchNormalization", "Flatten", "Gemm"}
    assert exported(tmp_path, PLAIN[name]) <= allowed | (
        {"Add", "Relu"} if name == "shared" else set()
    )


def test_a_single_logit_gets_its_rival_from_a_linear_layer(tmp_path):
    assert exported(tmp_path, PLAIN["nothing"], logits=1) <= {
        "BatchNormalization",
        "Flatten",
        "Gemm",
    }


@pytest.mark.parametrize("name", UNUSUAL)
def test_other_operators_stay_and_are_named(tmp_path, name):
    with pytest.warns(pr.RobustnessWarning, match=f"uses {name}, which not every verifier reads"):
        exported(tmp_path, UNUSUAL[name])
