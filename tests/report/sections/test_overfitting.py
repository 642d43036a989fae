from tests.report.synthetic import (
    answer,
    at_two_radii,
    awkward,
    make_run,
)


def test_the_fall_is_under_the_boards_threat_and_the_loss_under_the_runs_own():
    text = answer(*at_two_radii())
    assert "small: test robust loss under L∞ 0.05 rises" in text
    assert "robust accuracy under L∞ 0.1 falls by 20.0 points" in text
    assert "large: test robust loss is 1.00" in text


def test_overfitting_is_sized_and_dated():
    text = answer(make_run())
    assert "rises from 1.00 at epoch 6 (after the drop at 6) to 1.42 at the end" in text
    assert "falls by 10.0 points" in text
    assert "They are not a bound" in text
    changed = next(run for run in awkward() if run.name == "changed")
    assert "since its scoring changed at epoch 8" in answer(changed)
