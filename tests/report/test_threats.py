"""Runs of different threats and attacks in one table."""

import json

import attrs
import numpy as np
import pytest

from pacrobust.report import contents
from pacrobust.report.study import Study
from pacrobust.report.summary import summarize
from tests.report.synthetic import (
    PGD,
    also,
    answer,
    flags,
    imported,
    make_run,
    records,
    score,
    tables,
)

STRONG = {"name": "ensemble"}


def attacked(run, robust):
    """Add an ensemble whose second part broke the first 3 images that it broke."""
    part = np.where(flags(robust) | ~flags(180), -1, 0)
    part[robust : robust + 3] = 1
    for each in run.evaluation.values():
        outcome = score(robust, attacks=[STRONG]).attacks["ensemble"]
        each.attacks["ensemble"] = attrs.evolve(outcome, parts=json.dumps(["x", "y"]), part=part)
    return run


def test_the_union_is_over_the_threats_that_all_runs_have_met():
    small = also(also(make_run("small", radius=0.1), "l2", 0.5, range(50, 170)), "linf", 0.05, 9)
    large = also(also(make_run("large", radius=0.3), "l2", 0.5, 90), "linf", 0.1, 150)
    small.config["evaluate"] = {"threats": [{"radius": 0.1}, {"norm": "l2", "radius": 0.5}]}
    board = [
        (r["run"], r["trained_at"], r["best_robust"]) for r in records("leaderboard", small, large)
    ]
    assert board == [("large", "L∞ 0.3", 0.75), ("small", "L∞ 0.1", 0.6)]
    rows = {(row["run"], row["weights"]): row for row in records("threats", small, large)}
    assert rows["small", "best"]["union"] == (120 - 50) / 200
    assert rows["large", "best"]["union"] == 90 / 200
    assert (rows["large", "best"]["L∞ 0.3"], rows["small", "best"]["L∞ 0.3"]) == (0.6, None)
    assert records("paired", small, large)[0]["lead"] == pytest.approx(0.15)
    united = tables("paired-threats", small, large)[-1]
    assert "union of L∞ 0.1 and L2 0.5" in united.conditions
    assert united.records()[0]["lead"] == pytest.approx(0.1)
    assert "sets" not in answer(small, large)
    assert "union of L∞ 0.1 and L2 0.5" in summarize([small, large])


def test_runs_that_differ_by_threat_alone_are_told_how_to_meet():
    runs = make_run("a"), make_run("b", radius=0.1)
    for text in (answer(*runs), summarize(runs)):
        assert "--threat linf:8/255 --save" in text
    assert "--save" not in answer(make_run("a"), make_run("b", radius=0.1, train_data="other"))


def test_a_lower_figure_from_an_attack_that_others_lack_stays_in_sight():
    runs = attacked(make_run("a", best=140), 80), make_run("b")
    first, second = records("leaderboard", *runs)
    assert (first["best_robust"], first["best_all_attacks"]) == (0.7, 0.4)
    assert "ensemble" not in first["conditions"]
    assert second["best_all_attacks"] == second["best_robust"]
    for text in (answer(*runs), summarize(runs)):
        assert "at best only 40.0% with ensemble too" in text
    assert {row["attack"] for row in records("attacks", *runs)} >= {"ensemble", "worst case"}


def test_an_old_list_of_attacks_meets_a_new_one_on_all_that_they_share():
    old = attacked(make_run("old", attacks=(PGD, {"name": "apgd"})), 80)
    (table,) = tables("leaderboard", old, attacked(make_run("new"), 90))
    assert "worst case of pgd-20 and ensemble" in table.conditions
    assert [row["last_robust"] for row in table.records()] == [0.45, 0.4]


def test_a_threat_that_only_some_have_met_is_shown_but_not_united():
    seeds = also(make_run("a", 0), "l2", 0.5, 20), make_run("a", 1)
    other = also(make_run("b"), "l2", 0.5, 30, attacks=[STRONG])
    rows = {row["run"]: row for row in records("threats", *seeds, other)}
    assert (rows["a"]["L2 0.5"], rows["b"]["L2 0.5 (2)"]) == (0.1, 0.15)
    assert "without seed 1" in rows["a"]["notes"]
    assert "union" not in rows["a"]


def in_two_norms():
    return [also(make_run(name), "l2", 0.5, range(50, 170)) for name in "ab"]


def test_imports_under_a_further_threat_leave_the_board_and_its_union_as_they_are():
    runs = [*in_two_norms(), *(imported(name, 160, "l2", 0.5) for name in "xyz")]
    board = contents.leaderboard(Study.of(runs))
    assert "L∞ 8/255" in board.conditions
    assert [row["run"] for row in board.records()] == ["a", "b"]
    assert [row["run"] for row in records("leaderboard", *runs)] == list("abxyz")
    rows = {row["run"]: row for row in records("threats", *runs)}
    figures = [[rows[name][key] for key in ("L∞ 8/255", "L2 0.5", "union")] for name in "ax"]
    assert figures == [[0.5, 0.6, 0.25], [None, 0.8, None]]
    assert ("x", "a") in {(r["first"], r["second"]) for r in records("paired-threats", *runs)}
    assert "evaluate its file again with `--threat linf:8/255`" in summarize(runs)


def test_an_import_on_the_board_that_lacks_a_threat_is_left_out_of_the_union():
    runs = [*in_two_norms(), imported("x", 160)]
    assert [row["run"] for row in records("leaderboard", *runs)] == list("xab")
    rows = {row["run"]: row for row in records("threats", *runs)}
    assert (rows["a"]["union"], rows["x"]["L∞ 8/255"], rows["x"]["union"]) == (0.25, 0.8, None)
    assert "and L2 0.5, a has the most, 35.0%" in answer(*runs)


def test_each_part_of_an_ensemble_is_counted():
    row = records("ensemble", attacked(make_run(), 80))[0]
    assert (row["by x"], row["by y"], row["robust"]) == (97, 3, 80)
