"""What one route warns of or survives, every route does."""

import json
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import pacrobust as pr
from pacrobust.cli.app import app
from pacrobust.evaluation.monitor import EpochScores, Monitor
from tests.small import bench
from tests.tracker.script import PROBE, TEST, Script


def command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--device", "cpu", "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


class Blind(pr.Model):
    def build(self, spec):
        return nn.Sequential(nn.Flatten(), nn.Threshold(1e9, 0), nn.Linear(64, spec.classes))


def test_accuracy_at_chance_is_warned_of_on_every_route(tmp_path):
    pr.registry.register("model", "blind", Blind)
    run = bench(tmp_path, model="blind", train__epochs=1, probe__every=0)["at", 0]
    script = Script()
    script.model.requires_grad_(False)[-1].bias.requires_grad_()
    script.model[-1].weight.zero_()
    with pytest.warns(pr.RobustnessWarning) as heard:
        tracked = script.track(tmp_path / "own", probe={"every": 0}).train(1).tracker.finish()
    with pytest.warns(pr.RobustnessWarning) as called:
        pr.evaluate(script.model, TEST, radius=0.1)
    for texts in (
        run.evaluation["last"].warnings,
        command("evaluate", tmp_path / "out/at-seed0")["warnings"],
        tracked.evaluation["last"].warnings,
        *([str(each.message) for each in caught] for caught in (heard, called)),
    ):
        assert sum("no better than guessing" in text for text in texts) == 1


@pytest.mark.parametrize(("method", "warned"), [("fgsm-at", True), ("pgd-at", False)])
def test_catastrophic_overfitting_is_noted_in_a_suite_and_under_a_tracker(
    tmp_path, monkeypatch, method, warned
):
    def scores(_monitor, _judge, epoch):
        return EpochScores({"train_robust_accuracy": 0.5 if epoch < 2 else 0.0}, None)

    monkeypatch.setattr(Monitor, "score", scores)
    script = Script().track(tmp_path / "own", method=method, probe={"every": 0})
    with warnings.catch_warnings(record=True, action="always") as heard:
        for loss in (3, 2, 1):
            script.epoch()
            script.tracker.end_epoch(loss)
    assert [each.category for each in heard] == [pr.RobustnessWarning] * warned
    for run in (script.tracker.run, bench(tmp_path, method=method, probe__every=0)["at", 0]):
        assert [(n.epoch, n.text[:12]) for n in run.notes] == [(2, "Catastrophic")] * warned


def test_modes_that_did_not_converge_are_warned_of_on_every_route(tmp_path, capfd):
    poor = {"name": "power", "iterations": 1}
    bench(tmp_path, train__epochs=1, probe__estimator=poor)
    assert "did not converge" in capfd.readouterr().err
    assert "did not converge" in command("probe", tmp_path / "out/at-seed0")["warnings"][-1]
    script = Script().track(tmp_path / "own", probe={**PROBE, "every": 1, "estimator": poor})
    with pytest.warns(RuntimeWarning, match="did not converge"):
        script.train(1)


class Normed(pr.Model):
    def build(self, spec):
        return nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.BatchNorm1d(8), nn.Linear(8, 10))


def test_a_last_batch_of_one_image_is_left_out_only_where_it_cannot_train(tmp_path):
    pr.registry.register("model", "flat-normed", Normed)
    lone = {"dataset__train_size": 65, "train__epochs": 1, "evaluate__every": 0}
    certify = {"loss": "pr", "prior": "trained", "prior_share": 0.51, "epochs": 0, "draws": 2}
    run = bench(tmp_path, model="flat-normed", certify=certify, **lone)["at", 0]
    assert (run.status, run.notes, run.epochs["step"].tolist()) == ("finished", [], [2])
    assert "trained on 33 other images" in next(iter(run.certificates.values())).origin
    found = command("probe", tmp_path / "out/at-seed0")
    np.testing.assert_array_equal(found["eigenvalues"], run.probes["eigenvalues"][-1])
    assert bench(tmp_path, "plain", **lone)["at", 0].epochs["step"].tolist() == [3]


@pytest.mark.parametrize(
    ("best_by", "column", "sign"),
    [("robust-accuracy", "val_robust_accuracy", 1), ("robust-loss", "val_robust_loss", -1)],
)
def test_best_is_chosen_on_validation_images(tmp_path, best_by, column, sign):
    settings = {"train__keep": [0, 1, 2, 3], "train__lr": 1.0, "train__drops": []}
    run = bench(tmp_path, evaluate__best_by=best_by, **settings)["at", 0]
    epoch = int(np.argmax(sign * run.epochs[column]))
    assert run.evaluation["best"].epoch == epoch
    best, kept = (
        pr.load_snapshot(tmp_path / "out/at-seed0", weights=w) for w in ("best", f"epoch-{epoch}")
    )
    assert all(map(torch.equal, best.network.parameters(), kept.network.parameters()))
    assert run.evaluation["best"].clean_accuracy == run.epochs["test_clean_accuracy"][epoch]


def test_without_validation_images_there_is_no_best(tmp_path):
    assert list(bench(tmp_path, evaluate__validation=0)["at", 0].evaluation) == ["last"]
