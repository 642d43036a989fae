"""Saving what `evaluate` and `certify` find."""

import shutil

import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import pacrobust as pr
from pacrobust.cli.app import app
from pacrobust.evaluation.judge import Judge
from pacrobust.results.store import read_run, write_run
from pacrobust.storage.lock import locked
from tests.cli.test_targets import digits, document, invoke, refusal
from tests.report.synthetic import answer, records
from tests.small import bench, contents, without_timings

SUITE = {"probe__every": 0, "train__epochs": 3, "train__lr": 0.5, "train__keep": [0]}
SUITE |= {"evaluate__pr__draws": 0}
WIDE = '[runs.wide]\nmethod = { name = "pgd-at", attack = { steps = 2 } }\nthreat.radius = 0.15\n'
DIGITS = ["--dataset", "digits", "--set", "dataset.test_size=60"]
PGD = ["--attack", '{ name = "pgd", steps = 3 }']
BRIEF = ["--set", "draws=4", "--set", "epochs=1"]
PLUGIN = """
import pacrobust as pr

class Edited(pr.Attack):
    def perturb(self, model, images, labels, threat, **_):
        return images  # version {}

@pr.hookimpl
def pacrobust_attacks():
    return [pr.Entry("{}", Edited)]
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    bench(folder, more=WIDE, **SUITE)
    return folder / "out"


@pytest.fixture
def out(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "out")


@pytest.fixture
def file(trained, tmp_path):
    return shutil.copy(trained / "at-seed0/last.safetensors", tmp_path / "published.safetensors")


def test_a_further_threat_has_the_figure_that_it_has_alone(trained):
    run = trained / "at-seed0"
    before = contents(run)
    both = document("evaluate", run, "--threat", "l2:0.5")
    alone = document("evaluate", run, "--norm", "l2", "--radius", "0.5")
    assert both["threats"]["L2 0.5"]["robust_accuracy"] == alone["robust_accuracy"]
    assert both["union"]["threats"] == ["L∞ 0.1", "L2 0.5"]
    assert alone["union"] is None
    assert contents(run) == before


def test_a_folder_of_runs_is_ranked_together_and_bench_keeps_that(out, tmp_path, stop_at):
    assert "--threat linf:0.1 --save" in answer(*pr.load(out).values())
    found = document("evaluate", out, "--radius", "0.1", "--save")
    assert {each["threat"]["radius"] for each in found} == {0.1}
    saved = pr.load(out)
    for score in saved["wide", 0].evaluation.values():
        assert (score.radius, list(score.threats)) == (0.15, ["L∞ 0.1"])
    rows = records("leaderboard", *saved.values())
    assert {row["trained_at"] for row in rows} == {"L∞ 0.1", "L∞ 0.15"}
    invoke("evaluate", out / "at-seed0", "--weights", "epoch-0", "--attack", "fgsm", "--save")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Judge, "__init__", None)
        bench(tmp_path, more=WIDE, **SUITE)
    later = bench(tmp_path, more=WIDE, **SUITE, evaluate__attacks=["random"])
    for name, score in later["wide", 0].evaluation.items():
        assert list(score.attacks) == ["pgd-3", "random"]
        expected = saved["wide", 0].evaluation[name].threats
        assert without_timings(score.threats) == without_timings(expected)
    (row,) = records("kept", *later.values())
    assert (row["weights"], "fgsm" in row["conditions"]) == ("epoch-0", True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "dataset.test_size=30"], "other test images"),
        (["--set", "evaluate.train_size=30"], "another sample of training images"),
        (["--seed", "1"], "another seed"),
        (["--set", "model.widths=[8]"], "A run knows its own model"),
        (["--out", "elsewhere"], "stay in its own folder"),
        (["--weights", "epoch-1"], "no weights 'epoch-1'"),
    ],
)
def test_what_is_not_the_runs_own_score_is_not_saved(trained, flags, message):
    before = contents(trained / "at-seed0")
    assert message in refusal("evaluate", trained, "--save", "--attack", "fgsm", *flags)
    assert contents(trained / "at-seed0") == before


def test_only_a_run_that_has_ended_and_is_not_in_use_is_amended(out):
    with locked(out / "at-seed0"):
        assert "Another pacrobust" in refusal("evaluate", out / "at-seed0", "--save")
    run = read_run(out / "at-seed0")
    run.status = "interrupted"
    write_run(out / "at-seed0", run)
    assert "is interrupted" in refusal("evaluate", out / "at-seed0", "--save")
    assert "at-seed0 is left out" in invoke("evaluate", out, "--save").stderr


def test_a_run_without_checkpoints_takes_a_score_too(out):
    for path in (out / "at-seed0").glob("checkpoint*"):
        path.unlink()
    invoke("evaluate", out / "at-seed0", "--weights", "last", "--attack", "fgsm", "--save")
    assert list(read_run(out / "at-seed0").evaluation["last"].attacks) == ["pgd-3", "fgsm"]


def test_a_runs_own_step_size_is_not_carried_to_another_norm_in_silence(out):
    run = read_run(out / "at-seed0")
    run.config["evaluate"]["attacks"][0]["step_size"] = 0.03
    write_run(out / "at-seed0", run)
    given = ["evaluate", out / "at-seed0", "--norm", "l2", "--radius", "2"]
    assert "Remove step_size" in invoke(*given).stderr
    assert "Remove step_size" in refusal(*given, "--save")


def test_a_radius_is_not_carried_to_another_norm_in_silence(out, file):
    before = contents(out / "at-seed0")
    given = ["evaluate", out / "at-seed0", "--attack", "fgsm", "--norm"]
    assert "Give --radius" in invoke(*given, "l2").stderr
    assert "Give --radius" not in invoke(*given, "linf").stderr
    assert "Give --radius" in refusal(*given, "l2", "--save")
    assert "Give --radius" in refusal("evaluate", file, *DIGITS, "--norm", "l2", "--out", out)
    assert contents(out / "at-seed0") == before


@pytest.mark.parametrize("imported", [False, True])
def test_a_saved_number_from_edited_code_is_warned_of_each_time(out, file, imported):
    plugin, name = out.parent / "edited.py", f"test-edited-{int(imported)}"
    given = [file, *DIGITS, "--out", out] if imported else [out / "at-seed0", "--save"]
    for version, edited in ((1, False), (1, False), (2, True), (2, True)):
        plugin.write_text(PLUGIN.format(version, name))
        said = invoke("evaluate", *given, "--plugin", plugin, "--attack", name).stderr
        assert said.count(f"'{name}' has changed") == edited


def test_no_run_is_nested_in_another_and_the_hint_names_a_folder(out, file):
    run = out / "at-seed0"
    assert "one run's own folder" in refusal("evaluate", file, *DIGITS, "--out", run)
    assert not list(run.glob("published*"))
    said = invoke("evaluate", run / "checkpoint.pt", "--save").stderr
    assert said.rstrip().endswith("at-seed0")


def test_status_shows_an_imported_models_accuracies(file, tmp_path):
    given = [file, *DIGITS, *PGD, "--radius", "0.1", "--out", tmp_path / "saved"]
    (found,) = document("evaluate", *given)
    shown = CliRunner().invoke(app, ["status", str(tmp_path / "saved")]).stdout
    (row,) = (line for line in shown.splitlines() if line.startswith("published"))
    clean, robust = (f"{100 * found[f'{kind}_accuracy']:.1f}" for kind in ("clean", "robust"))
    assert clean != robust
    assert 0 < row.index(clean) < row.index(robust)


def test_a_file_is_saved_beside_trained_runs_with_its_certificate(out, file):
    given = [file, *DIGITS, "--radius", "0.1", "--out", out]
    invoke("certify", *given, "--trained-on", "train", *BRIEF, "--save")
    invoke("evaluate", *given, *PGD)
    invoke("evaluate", *given, *PGD, "--threat", "l2:0.5")
    runs = pr.load(out)
    rows = {row["run"]: row for row in records("leaderboard", *runs.values())}
    assert rows["published"]["conditions"] == rows["at"]["conditions"]
    assert rows["published"]["last_robust"] == rows["at"]["last_robust"]
    assert rows["published"]["decline"] is None
    assert list(runs["published", 0].evaluation["last"].threats) == ["L2 0.5"]
    assert [row["run"] for row in records("certificates", *runs.values())] == ["published"]
    assert "name their file again" in refusal("evaluate", out / "published-seed0")


def test_a_file_never_joins_the_results_of_anything_else(out, file):
    given = ["--attack", "fgsm", "--out", out, "--name"]
    invoke("evaluate", file, *DIGITS, *given, "mine")
    before = contents(out / "mine-seed0")
    other = out / "wide-seed0/last.safetensors"
    assert "other weights" in refusal("evaluate", other, *DIGITS, *given, "mine")
    assert "other test images" in refusal("evaluate", file, "--dataset", "digits", *given, "mine")
    assert "holds a trained run" in refusal("evaluate", file, *DIGITS, *given, "at")
    assert contents(out / "mine-seed0") == before
    invoke("evaluate", file, *DIGITS, *given, "../up")
    assert not list(out.parent.glob("up*"))


@pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
def test_models_from_python_meet_in_one_table(tmp_path):
    data = tuple(each[:40] for each in digits())
    torch.manual_seed(0)
    models = [nn.Sequential(nn.Flatten(), nn.Linear(64, 10), nn.Identity()) for _ in range(2)]
    place = {"out": tmp_path, "radius": 0.01, "dataset": "digits"}
    pr.certify(models[0], data, name="a", draws=4, epochs=1, **place)
    for name, model in zip("ab", models, strict=True):
        score = pr.evaluate(model, data, name=name, attacks="fgsm", **place)
    runs = pr.load(tmp_path)
    assert runs["b", 0].evaluation["last"].robust_accuracy == score.robust_accuracy
    assert len(runs["a", 0].certificates) == 1
    assert "best_robust" not in records("leaderboard", *runs.values())[0]
    assert len(records("paired", *runs.values())) == 1
    models[1][2] = nn.Tanh()
    with pytest.raises(pr.InputError, match="answered differently"):
        pr.evaluate(models[1], data, name="b", attacks="fgsm", **place)
