import pytest

from pacrobust.report import contents, opening
from pacrobust.report.figures import canvas, training
from pacrobust.report.sections import smoothing, verification
from pacrobust.report.study import Study
from pacrobust.report.summary import summarize
from tests.report.pictured import drawn
from tests.report.synthetic import (
    PGD,
    also,
    answer,
    imported,
    make_run,
    proved,
    records,
    tables,
    verified_by_epoch,
)


def columns(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_the_bracket_pools_seeds_and_counts_a_verifiers_counterexamples():
    """Of 200 images 180 are correct and, at last, 100 withstand the attack."""
    runs = [proved(make_run("a", seed), "ibp", 40 + 20 * seed) for seed in (0, 1)]
    runs = [proved(run, "exact", range(60, 70), range(90, 100)) for run in runs]
    best, last = records("verified", *runs)
    figures = [last[key] for key in ("seeds", "clean", "verified", "unknown", "unbroken")]
    assert figures == pytest.approx([2, 0.9, 0.3, 0.15, 0.45])
    assert (best["unbroken"], last["verified_sd"]) == pytest.approx((0.55, 0.1 / 2**0.5))
    assert (last["verifiers"], last["attacks"]) == ("ibp and exact", "pgd-20 and exact")
    assert columns(records("verifiers", *runs)[2:], "verifier", "tried", "verified", "broken") == [
        ("ibp", 100, 50, 0),
        ("exact", 50, 10, 10),
    ]
    (row,) = records("leaderboard", *runs)
    assert (row["last_robust"], row["last_all_attacks"]) == (0.5, 0.45)
    assert "at last only 45.0% with exact too" in row["notes"]


def test_other_data_and_threats_get_tables_of_their_own():
    both = proved(also(proved(make_run("both"), verified=50), "linf", 0.1, 30), threat="L∞ 0.1")
    other = proved(make_run("other", train_data="b"), verified=9)
    given = proved(imported("given", 90), verified=70)
    found = tables("verified", both, other, given, make_run("unverified"))
    assert [columns(table.records(), "run", "weights", "unbroken") for table in found] == [
        [("given", "given", 0.45), ("both", "best", 0.6), ("both", "last", 0.5)],
        [("both", "best", 0.15), ("both", "last", 0.15)],
        [("other", "best", 0.6), ("other", "last", 0.5)],
    ]
    assert len({table.conditions for table in found}) == 3


def test_runs_are_ranked_only_under_the_same_verifiers():
    runs = [
        proved(make_run(name, best=None), verifier, count, **options)
        for name, verifier, count, options in [
            ("low", "ibp", 10, {}),
            ("patient", "ibp", 100, {"time_limit": 9}),
            ("close", "ibp", 59, {}),
            ("high", "ibp", 60, {}),
        ]
    ]
    assert [row["run"] for row in records("verified", *runs)] == ["high", "close", "low", "patient"]
    text = answer(*runs)
    assert "high has 30.0% verified by ibp, and 50.0% unbroken. That is the most verified" in text
    assert "in this way, but within noise of close." in text
    assert "patient has 50.0% verified by ibp, and 50.0% unbroken: no image is unknown." in text
    assert "the most verified, by a lead beyond noise" in answer(runs[0], runs[3])


def test_seeds_that_were_scored_otherwise_or_by_an_unsound_verifier_are_named():
    runs = [make_run("a", 0), make_run("a", 1, attacks=(PGD, {"name": "apgd"})), make_run("a", 2)]
    proved(proved(runs[0], "wrong"), verified=50, only="last")
    for score in runs[0].evaluation.values():
        score.refuted["wrong"] = score.verifiers.pop("wrong")
    proved(runs[1], verified=40, only="last")
    first, second = records("verified", *runs)
    assert (first["attacks"], second["attacks"]) == ("pgd-20", "pgd-20 and apgd")
    assert all(words in first["notes"] for words in ("seed 1", "seed 2", "wrong, which is unsound"))


def test_the_opening_and_the_summary_give_both_ends_even_without_an_attack():
    run = proved(make_run(attacks=(), best=None), verified=50)
    said = "between 25.0% (verified by ibp) and 90.0%."
    assert any(each.endswith(said) for each in opening.sentences(Study.of([run])))
    row = ["at", "0", "last", "90.0", "25.0", "65.0", "90.0", "ibp", "no", "attack"]
    assert row in [line.split() for line in summarize([run]).splitlines()]


def test_the_figures_draw_the_bracket_and_each_epoch():
    runs = [verified_by_epoch(proved(make_run("a", s, best=None), verified=50)) for s in (0, 1)]
    (_, bracket), (plot, epochs) = drawn(verification.SECTION, *runs)
    assert [list(line.get_xdata()) for line in bracket.axes[0].lines[:3]] == [
        [0, 25],
        [25, 50],
        [90],
    ]
    assert [axes.lines[0].get_ydata()[4] for axes in epochs.axes] == pytest.approx([90, 49.5, 11])
    assert "pgd-20" in plot.conditions
    assert "Verified by ibp." in plot.conditions
    other = verified_by_epoch(make_run("b"), "crown")
    assert len(drawn(verification.SECTION, runs[0], other)) == 3


def test_a_runs_own_figure_marks_best_on_the_score_that_chose_it():
    run = verified_by_epoch(make_run())
    run.config["evaluate"] = {"best_by": "verified-accuracy"}
    figure = canvas.compose(next(training.plots(run)))
    (star,) = (line for line in figure.axes[2].lines if line.get_marker() == "*")
    assert star.get_xydata().tolist() == [[6, 12]]


def test_a_report_without_verifiers_says_nothing_of_them():
    run = make_run()
    for text in (contents.for_terminal(Study.of([run])), summarize([run])):
        assert not any(word in text.lower() for word in ("verif", "proved", "smooth"))
    assert not drawn(verification.SECTION, run) + drawn(smoothing.SECTION, run)
