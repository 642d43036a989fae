"""CROWN's bounds, against dense matrices, closed forms and IBP."""

import numpy as np
import pytest

from pacrobust_builtin.bounds.graph import checked_graph
from pacrobust_builtin.bounds.linear.margins import margins
from pacrobust_builtin.bounds.linear.region import Region
from pacrobust_builtin.bounds.linear.relaxation import boxes
from tests.builtin.bounds.linear.by_hand import ByHand
from tests.builtin.bounds.linear.networks import NETWORKS, case

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.mark.parametrize("radius", [0.03, 0.3])
@pytest.mark.parametrize("name", NETWORKS)
def test_boxes_and_margins_are_those_of_dense_matrices(name, radius):
    model, images, labels = case(name)
    graph, region = checked_graph(model, images), Region.around(images, radius)
    found, bounds = boxes(graph, region), margins(graph, region, labels, every=True)
    for index, image in enumerate(images):
        expected = ByHand(graph, image, radius)
        for node, box in found.items():
            ends = box.lower[index].flatten(), box.upper[index].flatten()
            np.testing.assert_allclose(ends, expected.ends[node], atol=1e-9)
        np.testing.assert_allclose(bounds.lower[index], expected.margins(labels[index]), atol=1e-9)
