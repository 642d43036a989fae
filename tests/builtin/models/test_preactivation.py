"""Each network against its published definition, written out in plain functions."""

import pytest
import torch
import torch.nn.functional as F

from tests.builtin.models.peers import build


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
