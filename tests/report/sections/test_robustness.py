import math

import pytest
from scipy import stats

from pacrobust.report.summary import summarize
from tests.report.synthetic import (
    answer,
    make_run,
    records,
    tables,
)


def test_the_leaderboard_has_mean_spread_interval_and_cost():
    runs = [make_run("a", 0, best=110), make_run("a", 1, best=130), make_run("b", best=140)]
    first, second = records("leaderboard", *runs)
    assert (first["run"], second["run"], second["seeds"]) == ("b", "a", 2)
    exact = stats.binomtest(140, 200).proportion_ci()
    assert (first["best_interval_low"], first["best_interval_high"]) == pytest.approx(tuple(exact))
    assert second["best_robust"] == pytest.approx(0.6)
    assert second["best_robust_sd"] == pytest.approx(0.05 * math.sqrt(2))
    assert (second["decline"], second["seconds"]) == pytest.approx((0.1, 360))


@pytest.mark.parametrize(
    "change",
    [
        {"radius": 4 / 255},
        {"attacks": ({"name": "apgd"},)},
        {"images": 160},
        {"train_data": "other"},
    ],
)
def test_runs_under_other_conditions_are_ranked_apart(change):
    runs = make_run("a"), make_run("b", **change)
    first, second = tables("leaderboard", *runs)
    assert first.conditions != second.conditions
    assert not tables("paired", *runs)
    assert "fall into 2 sets" in answer(*runs)
    assert summarize(runs).count("loss gap  ") == 2


def test_unknown_data_gets_no_paired_test():
    runs = make_run("a"), make_run("b", best=50)
    for run in runs:
        run.provenance = {}
    assert "not fingerprinted" in tables("leaderboard", *runs)[0].conditions
    assert "no paired test is possible" in answer(*runs)


def test_extra_data_and_other_hardware_are_marked():
    extra = make_run("b", best=150)
    extra.config["method"]["pool"], extra.provenance["hardware"] = "more.npz", "a GPU"
    notes = records("leaderboard", make_run("a"), extra)[0]["notes"]
    assert "other data (method.pool)" in notes
    assert "on a GPU" in notes


def test_a_diverged_seed_is_not_dropped_silently():
    diverged = make_run("a", 1, done=3)
    diverged.status = "diverged"
    for name in ("leaderboard", "overfitting", "before-drops"):
        row = records(name, make_run("a"), diverged)[0]
        assert "without seed 1, diverged after 3 of 12 epochs" in row["notes"]
