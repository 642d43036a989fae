import numpy as np

from pacrobust.measuring import probes
from tests.small import bench, faulty


def test_a_run_whose_loss_turns_nan_keeps_its_history_and_the_others_go_on(tmp_path):
    for _ in range(2):
        results = bench(tmp_path, more=faulty("nan") + '[runs.after]\nmethod = "standard"')
        assert [run.status for run in results.values()] == ["finished", "diverged", "finished"]
        assert np.isfinite(results["bad", 0].epochs["train_loss"]).tolist() == [True, True]
        assert "diverged in epoch 2" in results["bad", 0].notes[-1].text


def test_a_probe_that_fails_is_recorded_and_training_goes_on(tmp_path, stop_at):
    stop_at(probes, "take_probe", 1, MemoryError("too large"))
    run = bench(tmp_path)["at", 0]
    assert (run.status, run.probes["step"].tolist()) == ("finished", [9, 16])
    assert "step 8 failed: MemoryError" in run.notes[0].text
