"""Each network against its published definition, written out in plain functions."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

import pacrobust as pr

CIFAR = pr.Spec(channels=3, height=32, width=32, classes=10)


def build(name, **options):
    """Return a network whose batch norms are far from the identity, so that each one shows."""
    torch.manual_seed(0)
    network = pr.registry.create("model", name, **options).build(CIFAR)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            assert (layer.eps, layer.momentum) == (1e-5, 0.1)
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.uniform_(layer.running_var, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.2)
            nn.init.normal_(layer.running_mean, std=0.2)
    return network.eval().requires_grad_(False)


def published(weights, x, depths, *, activation=F.relu, raw=False, final_norm=True):
    def norm(x, key):
        parts = (weights[f"{key}.{p}"] for p in ("running_mean", "running_var", "weight", "bias"))
        return activation(F.batch_norm(x, *parts, eps=1e-5))

    x = F.conv2d(x, weights["stem.conv.weight"], padding=1)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            key, stride = f"stages.{stage}.blocks.{block}", 2 if stage and not block else 1
            active = norm(x, f"{key}.norm1")
            out = F.conv2d(active, weights[f"{key}.conv1.weight"], stride=stride, padding=1)
            out = F.conv2d(norm(out, f"{key}.norm2"), weights[f"{key}.conv2.weight"], padding=1)
            if out.shape != x.shape:
                projection = weights[f"{key}.downsample.conv.weight"]
                x = F.conv2d(x if raw else active, projection, stride=stride)
            x = x + out
    x = F.avg_pool2d(norm(x, "norm") if final_norm else x, 32 // 2 ** (len(depths) - 1))
    return F.linear(x.flatten(1), weights["head.fc.weight"], weights["head.fc.bias"])


@pytest.mark.parametrize(
    ("name", "options", "depths", "definition"),
    [
        ("preact-resnet18", {}, [2] * 4, {}),
        (
            "preact-resnet18",
            {"shortcut": "raw", "final_norm": False},
            [2] * 4,
            {"raw": True, "final_norm": False},
        ),
        ("wrn", {"depth": 16, "width": 2}, [2] * 3, {}),
        ("wrn", {"depth": 10, "width": 1, "activation": "silu"}, [1] * 3, {"activation": F.silu}),
    ],
)
def test_preactivation_networks_compute_the_published_function(name, options, depths, definition):
    network, images = build(name, **options), torch.randn(2, 3, 32, 32)
    expected = published(network.state_dict(), images, depths, **definition)
    torch.testing.assert_close(network(images), expected)


@pytest.mark.parametrize(
    ("name", "peer"), [("resnet18", "resnet18"), ("wide-resnet50-2", "wide_resnet50_2")]
)
def test_resnets_are_torchvisions_with_a_small_stem(name, peer):
    network, images = build(name), torch.randn(2, 3, 16, 16)
    with torch.device("meta"):
        reference = torchvision.models.get_model(peer, num_classes=10)
        reference.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    reference.maxpool = nn.Identity()
    reference.load_state_dict(network.state_dict(), assign=True)
    torch.testing.assert_close(network(images), reference.eval()(images))
