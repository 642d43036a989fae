"""The synthetic test loss is lowest, 1.00, at epoch 6, and is 1.42 at epoch 11."""

import re

import pytest

from pacrobust.report import contents, opening
from pacrobust.report.figures import overlay
from pacrobust.report.study import Study
from tests.report.synthetic import (
    alone,
    at_two_radii,
    awkward,
    certified,
    grown,
    imported,
    make_run,
)


def said(*runs):
    return opening.sentences(Study.of(runs))


def steady(name, seed=0, **scores):
    run = make_run(name, seed, **scores)
    run.epochs["test_robust_loss"][:] = 1
    return run


def test_five_sentences_say_who_wins_when_and_where_it_overfits_and_what_to_try():
    run = grown(make_run("at", best=120, last=100))
    run.probes["eigenvalues"][:, 0] = run.probes["epoch"]
    winner, onset, curvature, growth, advice = said(run, steady("awp", best=122, last=130))
    assert "last epoch, awp is the most robust (65.0%), 15.0 points above at;" in winner
    assert "awp (61.0%) is within noise of at (60.0%)" in winner
    assert onset == (
        "at overfits from epoch 6 (after the drop at 6): its test robust loss rises from 1.00 to "
        "1.42, and it loses 10.0 points from best to last; awp does not overfit."
    )
    assert "λ₁ of at goes from 6 to 11, and that of awp from 10 to 10." in curvature
    assert "0.50 nats from epoch 6 to 11, of all layers most in head (80%)" in growth
    assert "with 40% in running statistics and 2% along the top Hessian modes" in growth
    assert all(idea in advice for idea in ("train as awp does", "stop at at", "more seeds"))
    assert "gap-growth" not in advice


def test_a_run_whose_training_loss_rises_too_is_not_the_subject():
    plain = make_run("standard", best=60, last=10)
    plain.epochs["train_robust_loss"][:] = plain.epochs["test_robust_loss"]
    assert said(plain, make_run("at"))[1].startswith("at overfits from epoch 6")


def test_a_clear_lead_that_too_few_seeds_confirm_is_not_called_noise():
    robust = {"ahead": (150, 170), "behind": (100, 60)}
    runs = [make_run(name, s, last=each[s]) for name, each in robust.items() for s in (0, 1)]
    said = opening.sentences(Study.of(runs))[0]
    assert "ahead is the most robust (80.0%), but the seeds do not confirm" in said


def test_nothing_is_advised_that_the_runs_do_not_show():
    *_, advice = said(make_run("at", best=101, last=100), steady("awp", last=102))
    assert "gap-growth" in advice
    assert "train as" not in advice
    assert "stop" not in advice


def test_a_winner_that_may_mask_its_gradients_is_flagged_and_not_recommended():
    masked = steady("masked", best=150, last=150)
    masked.evaluation["last"].warnings.append("The gradients vanish.")
    winner, *_, advice = said(make_run(), masked)
    assert "(75.0%; may look more robust than it is" in winner
    assert "masked" not in advice


@pytest.mark.parametrize(("last", "ending"), [(120, "none shows overfitting."), (100, "to last.")])
def test_a_steady_loss_does_not_hide_a_fall_in_accuracy(last, ending):
    assert said(steady("at", best=120, last=last))[1].endswith(ending)


def test_of_several_sets_the_largest_opens_and_says_so():
    runs = [make_run("odd", best=180, last=180, train_data="b"), make_run("a"), make_run("b")]
    study = Study.of(runs)
    assert said(*runs)[0].startswith("In the largest of 2 sets")
    assert "odd" not in " ".join(said(*runs))
    assert [row["run"].text for row in contents.leaderboard(study).rows] == ["a", "b"]
    assert [plot.opens for plot in overlay.scores(study)] == [False, True]


def test_each_figure_names_its_threat_when_runs_were_trained_at_others():
    small, large = at_two_radii()
    winner, onset, curvature, growth, _ = said(grown(small), large)
    assert winner.startswith("Under L∞ 0.1, at the last epoch, small")
    assert "loss under L∞ 0.05 rises from 1.00" in onset
    assert "loses 20.0 points from best to last under L∞ 0.1" in onset
    assert "small under L∞ 0.05 goes" in curvature
    assert "large" not in curvature
    assert "training loss under L∞ 0.05" in growth
    assert "L∞" not in " ".join(said(grown(make_run("a")), make_run("b")))


def test_a_board_of_imports_speaks_of_no_epoch():
    (winner,) = said(imported("x", 160), imported("y", 100))
    assert "as they were saved, x is the most robust (80.0%" in winner
    assert "epoch" not in winner


def test_any_runs_get_at_most_six_sentences_without_a_missing_number():
    runs = awkward()
    for chosen in [runs, *([run] for run in runs)]:
        text = " ".join(said(*chosen))
        assert len(re.findall(r"\.(?: |$)", text.replace("../", ""))) <= 6
        assert not re.search(r"\b(nan|inf|None)\b", text)
    assert said(certified(alone())) == []


def test_wrong_labels_are_named_in_the_conditions():
    run = make_run()
    run.config["dataset"]["label_noise"] = 0.25
    assert "1000 with 25% wrong labels" in contents.leaderboard(Study.of([run])).conditions
