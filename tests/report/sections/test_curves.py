import numpy as np
import pytest

from pacrobust.report.sections.curves import SECTION
from tests.report.pictured import drawn, with_curve
from tests.report.synthetic import make_run, records

EPSILON = 8 / 255
WITHIN = np.nextafter(np.float32(EPSILON), np.float32(0))  # float32 rounds 8/255 up
DISTANCES = np.repeat([0, EPSILON / 3, WITHIN, 1.5 * EPSILON, np.inf], [20, 20, 40, 100, 20])


def test_an_image_at_the_radius_is_broken_and_one_never_broken_stays():
    row = records("distances", with_curve(make_run(modes=0), DISTANCES))[0]
    accuracies = [value for key, value in row.items() if "accuracy" in key and "sd" not in key]
    assert accuracies == pytest.approx([0.9, 0.9, 0.8, 0.6, 0.1])
    assert (row["median"], row["none_found"]) == pytest.approx((1.5 * EPSILON, 0.1))


def test_a_distance_just_beyond_the_radius_counts_as_it_does_in_python():
    run = with_curve(make_run(modes=0), np.full(200, EPSILON))
    assert float(np.float32(EPSILON)) > EPSILON
    assert run.evaluation["best"].curve.accuracy(EPSILON) == 1
    assert records("distances", run)[0][f"accuracy_at_{EPSILON:.6g}"] == 1


def test_an_exported_row_names_the_norm_of_its_distances_and_no_other():
    row = records("distances", with_curve(make_run(modes=0), 20 * DISTANCES, "l2"))[0]
    assert row["conditions"] == "toy, L2 distances, 200 test images, trained on 1000"


def test_a_median_that_was_not_found_is_missing():
    run = with_curve(make_run(modes=0), np.full(200, np.inf))
    assert records("distances", run)[0]["median"] is None
    assert drawn(SECTION, run)


def test_each_norm_has_a_panel_with_its_own_attacks_and_pr_over_all_images():
    run = with_curve(with_curve(make_run(modes=0), DISTANCES), 20 * DISTANCES, "l2")
    ((_, figure),) = drawn(SECTION, run)
    assert [axes.get_xlabel() for axes in figure.axes] == ["L∞ radius", "L2 radius"]
    curve, attacked, noise = (line.get_xydata() for line in figure.axes[0].lines)
    assert (curve[0, 1], curve[-1, 1]) == pytest.approx((90, 10))
    assert attacked == pytest.approx(np.array([[EPSILON, 60]]))
    # Of 200 images, 120 survive every draw, and 60 survive 80% or 60% of them.
    assert noise == pytest.approx(np.array([[0.05, 84], [0.1, 78]]))
    _, attacked, noise = (line.get_xydata() for line in figure.axes[1].lines)
    assert (attacked[0, 0], len(noise)) == (0.5, 0)


def test_a_curve_that_one_seed_lacks_is_not_pooled():
    runs = with_curve(make_run(modes=0), DISTANCES), make_run(seed=1, modes=0)
    assert not records("distances", *runs)
