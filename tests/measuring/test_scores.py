"""Scores under several threats, against the closed form of a linear model and through a suite."""

import attrs
import h5py
import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.evaluation.judge import Judge
from pacrobust.results.store import read_run
from pacrobust.storage.folder import RunFolder
from pacrobust.training.trainer import Trainer
from tests.small import bench, without_timings

QUICK = {"probe__every": 0, "train__epochs": 2, "train__drops": [], "train__lr": 0.5}
QUICK |= {"evaluate__every": 0, "evaluate__pr__draws": 0}
THREATS = ["linf:0.05", "linf:0.1", "l2:0.3"]
SOME = {"name": "generated", "types": ["gaussian_noise"], "severities": [1]}


def linear():
    """Return a model of two classes, grey images that no ball's edge clips, and their margins."""
    generator = torch.Generator().manual_seed(0)
    images = 0.4 + 0.2 * torch.rand(200, 1, 3, 3, generator=generator)
    images[:, 0, 0, 0] = torch.arange(200) % 2  # unweighted; it spares a warning of dim images
    weight = torch.tensor([0.0, -3, 4, 2, -1, 0.5, -0.5, 2, -4])
    model = nn.Sequential(nn.Flatten(), nn.Linear(9, 2))
    model[1].load_state_dict({"weight": torch.stack([0 * weight, weight]), "bias": torch.zeros(2)})
    logit = images.flatten(1) @ weight
    return model, (images, (logit > 0).long()), logit.abs().numpy(), weight.numpy()


def test_each_threat_and_their_union_match_the_closed_form():
    model, data, margins, weight = linear()
    attack = {"name": "pgd", "steps": 40, "start": "none"}
    score = pr.evaluate(
        model, data, radius=0.01, threats=["l2:0.05", "linf:0.01", "linf:0.005"], attacks=attack
    )
    reach = {"L∞ 0.01": 0.01 * np.abs(weight).sum(), "L2 0.05": 0.05 * np.linalg.norm(weight)}
    reach["L∞ 0.005"] = reach["L∞ 0.01"] / 2
    assert list(score.threats) == ["L2 0.05", "L∞ 0.005"]
    for name, each in score.by_threat.items():
        assert np.array_equal(each.robust, margins > reach[name])
    assert 0.1 < score.union_accuracy == np.mean(margins > max(reach.values()))
    assert score.union_accuracy < score.robust_accuracy
    assert "union of these 3 threats" in str(score)
    assert score.under("L2 0.05").robust_accuracy == score.union_accuracy


def test_there_is_one_curve_for_each_norm():
    model, data, margins, weight = linear()
    score = pr.evaluate(model, data, radius=0.01, threats=["linf:0.02", "l2:0.05"], curve=True)
    assert [name for name, each in score.by_threat.items() if each.curve] == ["L∞ 0.01", "L2 0.05"]
    assert score.distances == pytest.approx(margins / np.abs(weight).sum(), rel=0.02, abs=1e-5)
    assert score.curves["l2"].distances == pytest.approx(
        margins / np.linalg.norm(weight), rel=0.02, abs=1e-5
    )
    assert not score.warnings
    assert f"{np.mean(margins > 0.05 * np.linalg.norm(weight)):.2%} lie beyond L2" in str(score)


@attrs.frozen(kw_only=True)
class Blind(pr.Attack):
    """It gives up under L2, or at a large radius, and refuses L1."""

    supports_l1 = True  # so that its own refusal is reached

    def perturb(self, model, images, labels, threat, **options):
        if threat.norm == "l1":
            raise pr.InputError("It knows no L1.")
        if threat.norm == "l2" or threat.radius > 0.015:
            return images
        return pr.registry.create("attack", "fgsm").perturb(
            model, images, labels, threat, **options
        )


def test_a_weak_attack_is_noticed_under_the_threat_where_it_fails():
    model, data, _, _ = linear()
    with pytest.warns(pr.RobustnessWarning) as caught:
        score = pr.evaluate(
            model, data, radius=0.01, threats=["linf:0.02", "l2:0.05"], attacks=Blind(), curve=True
        )
    said = [str(each.message) for each in caught]
    assert {text.split(":")[0] for text in said} == {"Under L∞ 0.02", "Under L2 0.05"}
    assert sum("the search for distances leaves only" in text for text in said) == 2
    assert f"Under L2 0.05: {score.threats['L2 0.05'].warnings[0]}" in said
    with pytest.warns(pr.RobustnessWarning) as caught:
        pr.evaluate(model, data, radius=0.02, threats="linf:0.01", attacks=Blind())
    assert any("at the smaller L∞ 0.01 leave only" in str(each.message) for each in caught)


def test_an_attack_that_refuses_a_listed_norm_stops_a_suite_before_it_trains(tmp_path, stop_at):
    pr.registry.register("attack", "test-blind", Blind)
    stop_at(Trainer, "take_step", 1, AssertionError("it trained"))
    with pytest.raises(pr.InputError, match="attacks: It knows no L1"):
        bench(tmp_path, evaluate__attacks=["test-blind"], evaluate__threats=["l1:2"])


def test_threats_join_a_finished_run_and_a_stopped_pass_goes_on(tmp_path, stop_at, monkeypatch):
    whole = bench(tmp_path, "whole", **QUICK, evaluate__threats=THREATS)["at", 0]
    bench(tmp_path, **QUICK)
    stop_at(Trainer, "take_step", 1, AssertionError("it trained again"))
    monkeypatch.setattr("pacrobust.storage.checkpoint.COMMIT_SECONDS", -1)
    stop_at(Judge, "accuracy", 2)
    with pytest.raises(KeyboardInterrupt):
        bench(tmp_path, **QUICK, evaluate__threats=THREATS)
    (waiting,) = RunFolder(tmp_path / "out/at-seed0").load().partials["last"]
    assert waiting.startswith("L∞ 0.05")
    late = bench(tmp_path, **QUICK, evaluate__threats=THREATS)["at", 0]
    assert list(late.evaluation["last"].threats) == ["L∞ 0.05", "L2 0.3"]
    assert without_timings(late.evaluation) == without_timings(whole.evaluation)


@pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
def test_a_tracker_checks_its_threats_first_and_scores_them_last(tmp_path):
    model, data, margins, weight = linear()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    given = {"train": data, "test": data, "radius": 0.01, "batch_size": 200, "probe": {"every": 0}}
    scoring = {"every": 0, "attacks": ["fgsm"], "pr": {"draws": 0}}
    with pytest.raises(pr.InputError, match="listed twice"):
        pr.Tracker(tmp_path, model, optimizer, evaluate={"threats": ["l2:1"] * 2}, **given)
    scoring["threats"] = ["l2:0.05"]
    tracker = pr.Tracker(tmp_path, model, optimizer, evaluate=scoring, **given)
    optimizer.step()
    robust = tracker.finish().evaluation["last"].threats["L2 0.05"].robust
    assert np.array_equal(robust, margins > 0.05 * np.linalg.norm(weight))


def test_a_whole_score_survives_the_store_and_asks_for_nothing_more(tmp_path, stop_at):
    ensemble = {"name": "ensemble"}
    asked = {"evaluate__threats": ["l2:0.3"], "evaluate__curve": True, "dataset__test_size": 20}
    asked |= {"evaluate__corruptions": [SOME], "evaluate__attacks": [ensemble]}
    asked |= QUICK | {"evaluate__pr__draws": 4}
    scored = []
    with pytest.MonkeyPatch.context() as patch:
        commit = RunFolder.commit
        patch.setattr(RunFolder, "commit", lambda f, s: (scored.append(s.run), commit(f, s)))
        bench(tmp_path, **asked)
    folder, score = tmp_path / "out/at-seed0", scored[-1].evaluation["last"]
    assert score.curves.keys() == {"linf", "l2"}
    assert all(each.examples for each in score.by_threat.values())
    assert score.corruptions
    assert "images broken by" in str(score)
    for stored in (read_run(folder), RunFolder(folder).load().run):
        assert without_timings(stored.evaluation["last"]) == without_timings(score)
    # The first release reads the members of a score by their kind, and knows only these.
    with h5py.File(folder / "results.h5") as file:
        kinds = {name: each.attrs["kind"] for name, each in file["evaluation/last"].items()}
    assert [name for name, kind in kinds.items() if kind in ("attack", "pr")] == [
        *score.attacks,
        *score.pr,
    ]
    stop_at(Judge, "__init__", 1, AssertionError("it scored again"))
    bench(tmp_path, **asked, evaluate__examples=3)
