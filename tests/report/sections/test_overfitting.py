from tests.report.synthetic import (
    answer,
    awkward,
    make_run,
)


def test_overfitting_is_sized_and_dated():
    text = answer(make_run())
    assert "rises from 1.00 at epoch 6 (after the drop at 6) to 1.42 at the end" in text
    assert "falls by 10.0 points" in text
    assert "They are not a bound" in text
    changed = next(run for run in awkward() if run.name == "changed")
    assert "since its scoring changed at epoch 8" in answer(changed)
