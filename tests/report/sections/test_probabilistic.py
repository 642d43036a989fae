import pytest

from tests.report.synthetic import (
    make_run,
    records,
)


def test_pr_is_over_correct_images_and_says_what_it_cannot_guarantee():
    row = records("pr", make_run())[1]
    assert (row["radius"], row["mean"]) == pytest.approx((0.1, (120 + 60 * 0.6) / 180))
    assert "100 draws cannot guarantee" in records("pr-levels", make_run())[1]["notes"]
