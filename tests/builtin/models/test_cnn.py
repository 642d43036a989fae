import pytest
import torch
from torch import nn

import pacrobust as pr


def build(name, channels, height, width, /, **options):
    spec = pr.Spec(channels=channels, height=height, width=width, classes=10)
    return pr.registry.create("model", name, **options).build(spec)


def test_cnn7_has_ctbenchs_layers():
    with torch.device("meta"):
        network = build("cnn7", 3, 32, 32)
    kinds = [nn.Conv2d, nn.BatchNorm2d, nn.ReLU] * 5
    kinds += [nn.Flatten, nn.Linear, nn.BatchNorm1d, nn.ReLU, nn.Linear]
    assert list(map(type, network)) == kinds
    assert [layer.stride[0] for layer in network[:15:3]] == [1, 1, 2, 1, 1]
    weights = 9 * (3 * 64 + 64 * 64 + 64 * 128 + 2 * 128 * 128) + (16 * 16 * 128 + 10) * 512
    by_unit = 3 * (2 * 64 + 3 * 128 + 512) + 10
    assert sum(p.numel() for p in network.parameters()) == weights + by_unit


@pytest.mark.parametrize(
    "options", [{}, {"kernel": 3, "strides": [1, 3], "batch_norm": True}, {"channels": []}]
)
def test_any_image_size_gives_logits(options):
    assert build("cnn", 2, 9, 14, **options)(torch.zeros(2, 2, 9, 14)).shape == (2, 10)


@pytest.mark.parametrize(
    ("options", "said"),
    [({"strides": [1]}, "1 strides for 2"), ({"channels": [2] * 4}, "nothing of a 8×8")],
)
def test_impossible_layouts_are_refused(options, said):
    with pytest.raises(pr.InputError, match=said):
        build("cnn", 1, 8, 8, **options)
