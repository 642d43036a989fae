"""Linear bounds, on a CUDA device."""

import pytest
import torch

from pacrobust_builtin.bounds.graph import checked_graph
from pacrobust_builtin.bounds.linear.margins import margins
from pacrobust_builtin.bounds.linear.region import Region
from tests.builtin.bounds.linear.networks import case


@pytest.mark.parametrize(("name", "norm"), [("residual", "linf"), ("mlp", "l1"), ("strided", "l2")])
def test_the_margins_are_those_of_the_cpu(name, norm, cuda):
    def bounds(device):
        model, images, labels = (each.to(device) for each in case(name))
        graph, region = checked_graph(model, images), Region.around(images, 0.2, norm)
        return margins(graph, region, labels, steps=2, every=True).lower.cpu()

    torch.testing.assert_close(bounds(cuda), bounds("cpu"))
