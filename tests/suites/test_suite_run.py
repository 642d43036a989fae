import pytest
from typer.testing import CliRunner

import pacrobust as pr
from pacrobust.cli.app import app
from tests.small import bench, write_suite

BRIEF = {"train__epochs": 1, "probe__every": 0}
OTHER = '[runs.other]\nmethod = "standard"\n'


def test_a_run_that_nothing_can_rebuild_blocks_no_other_and_the_advice_leads_out(tmp_path, capsys):
    bench(tmp_path, **BRIEF)
    for path in (tmp_path / "out/at-seed0").glob("checkpoint*"):
        path.unlink()
    (tmp_path / "out/at-seed0/results.h5").write_bytes(b"damaged")
    flags = ["--suite", write_suite(tmp_path), "--out", tmp_path / "out", "--set", "train.epochs=1"]
    forecast = CliRunner().invoke(app, ["bench", *map(str, flags), "--dry-run"])
    assert (forecast.exit_code, "damaged" in forecast.stdout) == (0, True)
    with pytest.warns(UserWarning, match="left out"):
        runs = bench(tmp_path, more=OTHER, **BRIEF)
    assert [(run.name, run.status) for run in runs.values()] == [("other", "finished")]
    assert "no checkpoint to rebuild it from" in capsys.readouterr().err
    assert (tmp_path / "out/at-seed0/results.h5").read_bytes() == b"damaged"


class Broken(pr.Attack):
    def perturb(self, model, images, labels, threat, **how):
        raise RuntimeError("no attack today")


@pytest.mark.parametrize("checkpoints", [True, False])
def test_a_run_is_not_finished_when_an_added_attack_failed(tmp_path, checkpoints):
    pr.registry.register("attack", "test-broken", Broken)
    before = bench(tmp_path, **BRIEF)["at", 0]
    for path in () if checkpoints else (tmp_path / "out/at-seed0").glob("checkpoint*"):
        path.unlink()
    run = bench(tmp_path, evaluate__attacks=["test-broken"], **BRIEF)["at", 0]
    assert (run.status, run.notes[-1].kind) == ("failed", "failure")
    assert run.evaluation["last"].robust_accuracy == before.evaluation["last"].robust_accuracy
    assert bench(tmp_path, **BRIEF)["at", 0].status == "finished"
