"""Verifiers in a score, on a model whose true robustness is known."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.config.layers import Override
from pacrobust.core.progress import Progress
from pacrobust.evaluation.judge import Judge
from pacrobust.storage import checkpoint
from pacrobust.suites import dry_run
from pacrobust.suites.suite_run import SuiteRun
from pacrobust.training.trainer import Trainer
from tests.measuring import provers
from tests.measuring.provers import (
    CALLS,
    DISTANCES,
    VALUES,
    Beyond,
    Complete,
    Gambler,
    Smoothed,
    scored,
    seen_by,
    threshold,
)
from tests.plugin_files import run as command
from tests.small import bench, without_timings, write_suite

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
SHORT = {"name": "pgd", "steps": 1, "step_size": 0.002, "start": "none"}
BRIEF = {"probe__every": 0, "train__epochs": 2, "train__drops": [], "evaluate__pr__draws": 0}


@pytest.fixture(autouse=True)
def _registered():
    provers.register()


def test_the_cheapest_runs_first_and_each_gets_only_the_open_images():
    score = scored([Complete(), Beyond(factor=2)])
    loose, complete = score.verifiers.values()
    assert (loose.tried == (DISTANCES > 0.05)).all()
    assert (loose.verified == (DISTANCES > 0.1)).all()
    assert (complete.tried == ((DISTANCES > 0.05) & (DISTANCES <= 0.1))).all()
    assert (score.verified == (DISTANCES > 0.05)).all()
    assert score.verified_accuracy == score.robust_accuracy
    assert seen_by("Beyond") == [(DISTANCES <= 0.05).sum(), loose.tried.sum()]
    assert (max(seen_by("Complete")), complete.audited) == (5, 5)


def test_the_audit_takes_the_broken_images_that_are_nearest_to_robust():
    scored(Complete())
    nearest = np.argsort(-DISTANCES * (DISTANCES <= 0.05))[:5]
    reached = np.sort(np.abs(CALLS[0][1].numpy() - 0.5))
    assert reached == pytest.approx(np.sort(DISTANCES[nearest]), abs=1e-6)


def test_only_counterexamples_at_which_the_model_errs_lower_the_bracket():
    score = scored(Complete(factor=2), attacks=SHORT)
    falsified = (DISTANCES > 0.002) & (DISTANCES < 0.05)
    assert (score.verifiers["complete factor=2"].falsified == falsified).all()
    assert [each.value for each in score.bracket] == [(r < DISTANCES).mean() for r in (0.1, 0.05)]
    assert score.robust_accuracy == (DISTANCES > 0.002).mean()
    assert f"{falsified.sum()} broken" in repr(score)
    assert f"{((DISTANCES > 0.05) & (DISTANCES <= 0.1)).sum()} unknown" in repr(score)
    assert any("counterexamples leave" in each for each in score.warnings)


def test_without_attacks_all_correct_images_are_tried_under_each_threat():
    score = scored("beyond", attacks=[], threats="l2:0.1")
    assert (score.verifiers["beyond"].tried == (DISTANCES > 0)).all()
    assert score.bracket[1].value == score.clean_accuracy
    assert (score.under("L2 0.1").verified == (DISTANCES > 0.1)).all()
    assert "no attack was run" in repr(score)


def test_smoothing_runs_once_on_all_images_and_stays_out_of_the_bracket(tmp_path):
    scored(Smoothed(), threats=["l2:0.02", "l2:0.1"], out=tmp_path)
    assert sum(seen_by("Smoothed")) == len(VALUES)
    (run,) = pr.load(tmp_path).values()
    score = run.evaluation["last"]
    (outcome,) = score.threats["L2 0.02"].smoothing.values()
    assert outcome.accuracy(0.1).value == (DISTANCES >= 0.1).mean()
    assert (outcome.radii <= (VALUES.double() - 0.5).abs().numpy()).all()
    assert score.under("L2 0.1").smoothing == {"smoothed": outcome}
    assert not any(each.verifiers for each in score.by_threat.values())
    assert "not the model itself. It abstains on 5.00%" in repr(score)
    assert "a chance of at most 1%" in repr(score)
    scored(Smoothed(), norm="l2", radius=0.07, out=tmp_path)
    assert not CALLS


def test_a_verifier_gets_the_networks_own_layers_in_eval_mode():
    class Looking(Beyond):
        def verify(self, model, images, *more, generator):
            (norm,) = (each for each in model.modules() if isinstance(each, nn.BatchNorm2d))
            assert (norm.training, images.dtype) == (False, torch.float32)
            return pr.Proof(torch.zeros(len(images), dtype=torch.bool))

    model = nn.Sequential(nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1), threshold())
    assert scored(Looking(), model).verified_accuracy == 0


def test_a_random_model_is_refused_before_any_attack_except_for_smoothing(stop_at):
    model = nn.Sequential(threshold(), nn.Dropout())
    model[1].train = lambda mode=True: model[1]
    assert scored(Smoothed(), model, norm="l2", attacks=[]).smoothing
    stop_at(Judge, "accuracy", 1, AssertionError("it attacked"))
    with pytest.raises(pr.InputError, match=r"is random.*'beyond'"):
        scored("beyond", model)


def test_added_to_a_finished_run_it_resumes_and_neither_trains_nor_attacks(
    tmp_path, monkeypatch, stop_at
):
    exact = BRIEF | {"threat__radius": 0, "evaluate__every": 0, "dataset__test_size": 40}
    whole = bench(tmp_path, "whole", evaluate__verifiers="gambler", **exact)["at", 0]
    calls = len(seen_by("Gambler"))
    bench(tmp_path, **exact)
    for owner, name in ((Trainer, "take_step"), (Judge, "accuracy")):
        stop_at(owner, name, 1, AssertionError("it worked again"))
    monkeypatch.setattr(checkpoint, "COMMIT_SECONDS", -1)
    stop_at(Gambler, "verify", 3)
    with pytest.raises(KeyboardInterrupt):
        bench(tmp_path, evaluate__verifiers="gambler", **exact)
    monkeypatch.setattr(checkpoint, "COMMIT_SECONDS", 60)
    for _ in range(2):
        run = bench(tmp_path, evaluate__verifiers="gambler", **exact)["at", 0]
    assert len(seen_by("Gambler")) == 2 * calls
    assert 0 < run.evaluation["last"].verified_accuracy < run.evaluation["last"].clean_accuracy
    assert without_timings(run.evaluation) == without_timings(whole.evaluation)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"evaluate__verifiers": "smoothing"}, r'threats = \["l2:0.5"\]'),
        ({"evaluate__verifier": "smoothing"}, "List it in `verifiers`"),
        ({"evaluate__verifier": "ibp", "threat__norm": "l2"}, "proofs only in linf"),
        ({"evaluate__best_by": "verified-accuracy"}, "needs a verifier"),
        ({"evaluate__verifiers": "ibp", "model": "smooth"}, "'ibp' refuses the model.*tanh"),
        ({"evaluate__verifier": "ibp", "model": "smooth"}, "'ibp' refuses the model"),
    ],
)
def test_what_cannot_be_verified_is_refused_before_training(tmp_path, changes, message):
    class Smooth(pr.Model):
        def build(self, spec):
            return nn.Sequential(nn.Flatten(), nn.Linear(64, 10), nn.Tanh())

    pr.registry.register("model", "smooth", Smooth)
    with pytest.raises(pr.InputError, match=message):
        bench(tmp_path, **changes)
    assert not (tmp_path / "out").exists()


def test_the_dry_run_counts_the_stated_passes(tmp_path, monkeypatch):
    free = dict.fromkeys(("step", "noise", "product", "search", "gradient"), 0)
    costs = dry_run.Costs(forward=0.001, scaled=False, **free)
    monkeypatch.setattr(dry_run, "time_costs", lambda *_: costs)
    changes = {"verifiers": ["complete"], "every": 0, "attacks": [], "pr.draws": 0}
    overrides = [Override(f"evaluate.{key}", value) for key, value in changes.items()]
    asked = {"out": tmp_path / "out", "overrides": overrides, "device": "cpu"}
    text = dry_run.forecast(SuiteRun.prepare(write_suite(tmp_path), **asked), Progress())
    assert f"{(30 + 5) * 20_000 * 0.001 / 60:.1f} min" in text  # half of 60 images, and the audit


def test_the_command_prints_and_saves_them(tmp_path):
    bench(tmp_path, threat__radius=0.003, **BRIEF)
    smoothing = '{name="smoothing", draws=20, selection_draws=2}'
    flags = ["--verifier", "ibp", "--verifier", smoothing, "--threat", "l2:0.02", "--json"]
    answer = command("evaluate", tmp_path / "out", "--weights", "last", "--save", *flags)
    assert answer.exit_code == 0, answer.output
    (document,) = json.loads(answer.stdout)
    score = pr.load(tmp_path / "out")["at", 0].evaluation["last"]
    assert document["verified_accuracy"] == score.verified_accuracy > 0
    assert document["bracket"]["unknown"] == score.robust.sum() - score.verified.sum()
    (smoothed,) = document["threats"]["L2 0.02"]["smoothing"].values()
    assert smoothed["failure_chance"] == pytest.approx(0.001)
    flags = ["--verifier", "ibp", "--set", "evaluate.attacks=[]"]
    assert "true robust accuracy" in command("evaluate", tmp_path / "out/at-seed0", *flags).stdout
