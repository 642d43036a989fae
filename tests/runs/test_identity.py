import pytest

import pacrobust as pr
from tests.small import bench, contents


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"train__lr": 0.2}, "train.lr: 0.1 there, 0.2 now"),
        ({"method__attack__step_size": 0.5}, "method.attack.step_size: unset there, 0.5 now"),
        ({"evaluate__validation": 41}, "evaluate.validation: 40 there, 41 now"),
        ({"train__precision": "bfloat16"}, 'train.precision: "float32" there'),
    ],
)
def test_other_training_settings_are_refused_with_the_keys(tmp_path, finished, change, shown):
    before = contents(tmp_path / "out/at-seed0")
    with pytest.raises(pr.InputError) as caught:
        bench(tmp_path, **change)
    assert shown in str(caught.value)
    assert contents(tmp_path / "out/at-seed0") == before


def test_spelling_out_a_default_is_no_change(tmp_path, finished):
    again = bench(tmp_path, train__momentum="9/10", train__augment=[])
    assert again["at", 0].status == "finished"


def test_auto_precision_keeps_what_it_first_resolved_to(tmp_path, finished, monkeypatch):
    monkeypatch.setattr("pacrobust.core.precision.has_bfloat16", lambda _: True)
    assert bench(tmp_path, train__precision="auto")["at", 0].provenance["precision"] == "float32"
