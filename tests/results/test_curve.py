import numpy as np
import pytest

import pacrobust as pr
from pacrobust.results.curve import Curve

CURVE = Curve(norm="l2", distances=np.array([0, 0.5, 2, np.inf], np.float32))


def test_accuracy_counts_the_images_beyond_each_radius():
    assert CURVE.accuracy([0, 0.49, 0.5, 100]).tolist() == [0.75, 0.75, 0.5, 0.25]
    assert CURVE.accuracy(1) == 0.5


@pytest.mark.parametrize("radius", [-1, np.nan, np.inf])
def test_a_senseless_radius_is_refused(radius):
    with pytest.raises(pr.InputError, match="finite and at least 0"):
        CURVE.accuracy([1, radius])


def test_a_capped_distance_lies_within_a_radius_that_float32_rounds_up():
    assert float(np.float32(0.1)) > 0.1
    assert CURVE.capped(0.1, np.array([True, False, True, True])).accuracy(0.1) == 0.25
