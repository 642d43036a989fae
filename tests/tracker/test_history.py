import pytest
import torch

import pacrobust as pr
from tests.measuring.samples import Chance, Size, Vandal, make_best, squared_norm
from tests.small import without_timings
from tests.tracker.script import Script

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
BRIEF = {"probe": {"every": 0}}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    script = Script().track(folder, measure=[Size(), Chance()], **BRIEF).train(4)
    script.tracker.finish()
    return script, pr.load(folder)["mine", 0]


def test_measurements_are_those_of_the_users_model_under_its_own_names(whole):
    script, run = whole
    rows, named = run.measurements["Size"], dict(script.model.named_parameters())
    assert rows["steps"].tolist() == [3, 6, 9, 12]
    assert rows.ticks["parts"] == list(named)
    assert rows["total"][-1] == pytest.approx(squared_norm(named.values()), rel=1e-12)


def test_one_that_raises_and_writes_to_its_network_changes_no_bit_of_the_loop(whole, tmp_path):
    script = Script().track(tmp_path, measure=[Vandal(fault="error"), Size(), Chance()], **BRIEF)
    with pytest.warns(RuntimeWarning, match="on purpose"):
        run = script.train(4).tracker.finish()
    assert without_timings(run.measurements) == without_timings(whole[1].measurements)
    plain = Script().train(4).model.state_dict()
    torch.testing.assert_close(script.model.state_dict(), plain, rtol=0, atol=0)


def test_a_resume_drops_the_rows_of_the_epochs_that_it_repeats(whole, tmp_path):
    options = {"measure": [Size(), Chance()], **BRIEF}
    script = Script().track(tmp_path, **options).train(2)
    saved = script.save()
    script.optimizer.param_groups[0]["lr"] = 0.5
    script.train(1)
    run = Script().load(saved).track(tmp_path, resume=True, **options).train(2).tracker.finish()
    assert without_timings(run.measurements) == without_timings(whole[1].measurements)


def test_added_to_a_finished_run_it_is_taken_on_best_and_last(whole, tmp_path, monkeypatch):
    make_best(monkeypatch, 1)
    script = Script().track(tmp_path, **BRIEF).train(4)
    script.tracker.finish()
    rows = (
        script.track(tmp_path, resume=True, measure=Size(), **BRIEF).tracker.finish().measurements
    )
    expected = {key: column[[1, 3]] for key, column in whole[1].measurements["Size"].items()}
    assert without_timings(rows["Size"]) == without_timings(expected)
