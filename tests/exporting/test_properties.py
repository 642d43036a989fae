import re
from fractions import Fraction

import numpy as np
import pytest
import vnnlib
import vnnlib.compat

from pacrobust.exporting.properties import pixel_bounds, property_text

IMAGE = np.array([0, 0.25, 0.5, 0.625, 0.9375, 1], np.float32).reshape(1, 2, 3)
BOX = [(0, 0.125), (0.125, 0.375), (0.375, 0.625), (0.5, 0.75), (0.8125, 1), (0.875, 1)]


@pytest.mark.parametrize("radius", [0, 1e-20, 1e-7, 8 / 255, 0.1, 0.25, 2])
def test_a_pixels_bounds_are_the_nearest_float32s_outside_and_have_every_digit(radius):
    for value in [*(np.arange(256, dtype=np.float32) / 255).tolist(), 2.0**-140]:
        texts = pixel_bounds(value, radius)
        assert all(re.fullmatch(r"[01]\.\d+", text) for text in texts)
        lower, upper = (np.float32(text) for text in texts)
        assert [Fraction(float(lower)), Fraction(float(upper))] == [*map(Fraction, texts)]
        low, high = max(Fraction(value) - Fraction(radius), 0), Fraction(value) + Fraction(radius)
        assert float(lower) <= low < float(np.nextafter(lower, np.float32(2)))
        assert float(np.nextafter(upper, np.float32(-1))) < min(high, 1) <= float(upper)


@pytest.mark.parametrize(("classes", "rows"), [(2, [[-1, 1]]), (3, [[-1, 1, 0], [0, 1, -1]])])
def test_vnnlib_reads_the_box_and_that_a_rival_ties_or_wins(classes, rows):
    query = vnnlib.parse_query_string(property_text(IMAGE, 1, classes, 0.125, 2))
    (case,) = vnnlib.compat.transform(query)
    assert [tuple(each) for each in case.input_box] == BOX
    found = [(each.coeff_matrix, each.rhs) for each in case.output_constraints]
    assert found == [([row], [0]) for row in rows]


def test_version_1_counts_the_pixels_row_by_row():
    text = property_text(IMAGE, 1, 3, 0.125, 1)
    assert re.findall(r"declare-const (\w+) Real", text)[5:] == ["X_5", "Y_0", "Y_1", "Y_2"]
    lower, upper = (
        re.findall(rf"\(assert \({sign} X_(\d) (.*)\)\)", text) for sign in (">=", "<=")
    )
    assert [(int(i), float(a), float(b)) for (i, a), (_, b) in zip(lower, upper, strict=True)] == [
        (i, *ends) for i, ends in enumerate(BOX)
    ]
    assert text.endswith("(assert (or\n    (and (>= Y_0 Y_1))\n    (and (>= Y_2 Y_1))\n))\n")
