import math

import numpy as np
import pytest
from scipy import stats

from pacrobust.errors import InputError
from pacrobust.report import schedule
from pacrobust.report.study import Study
from pacrobust.report.summary import summarize
from pacrobust.results.run import Note
from tests.report.synthetic import (
    PGD,
    answer,
    awkward,
    make_run,
    own_loop,
    probe,
    records,
    stationary,
    tables,
)


def sums(top, lr, factor=1):
    curvature = 10 / np.arange(1, top + 1)
    variance = factor * stationary(curvature, 0.05 / np.arange(1, top + 1), lr)
    return curvature @ variance, -np.log(variance).sum(), -np.log(variance / lr).sum()


def terms(row, top):
    return tuple(row[f"{name}_{top}"] for name in ("trace", "entropy", "net_entropy"))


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
        {"attacks": (PGD, {"name": "apgd"})},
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


def test_different_recipes_are_never_pooled():
    with pytest.raises(InputError, match="trained differently"):
        Study.of([make_run("a", 0), make_run("a", 1, train_data="other")])


def test_overfitting_is_sized_and_dated():
    text = answer(make_run())
    assert "rises from 1.00 at epoch 6 (after the drop at 6) to 1.42 at the end" in text
    assert "falls by 10.0 points" in text
    assert "They are not a bound" in text
    changed = next(run for run in awkward() if run.name == "changed")
    assert "since its scoring changed at epoch 8" in answer(changed)


def test_the_first_table_has_the_top_10_and_20_before_each_drop():
    rows = records("before-drops", make_run(modes=20, every=6))
    assert [row["epoch"] for row in rows] == [5, 8, 11]
    for row, lr in zip(rows, (0.1, 0.01, 0.001), strict=True):
        assert terms(row, 10) == pytest.approx(sums(10, lr))
        assert terms(row, 20) == pytest.approx(sums(20, lr))
    assert rows[0]["entropy_20_error"] == pytest.approx(0.125 * math.sqrt(20))


def test_the_second_table_is_transient_and_has_no_loss_within_an_epoch():
    within, at_end, *_ = records("after-drops", make_run())
    assert (within["steps_since_drop"], within["test_loss"]) == (5, None)
    assert (at_end["steps_since_drop"], at_end["test_loss"]) == (50, 1)
    assert terms(at_end, 3) == pytest.approx(sums(3, 0.01, factor=2))


def test_a_decaying_rate_has_no_drops_and_a_transient_variance():
    run = make_run(rates=[0.1 * 0.8**epoch for epoch in range(12)])
    assert schedule.drops(run) == []
    assert terms(records("before-drops", run)[-1], 3) == pytest.approx(sums(3, 0.1 * 0.8**11, 2))


def test_drops_are_read_from_the_rates_even_after_a_warm_up():
    assert [(d.epoch, d.step) for d in schedule.drops(own_loop())] == [(2, 100)]
    warm = make_run(epochs=6, rates=[0.03, 0.07, 0.1, 0.1, 0.05, 0.05])
    assert [drop.epoch for drop in schedule.drops(warm)] == [4]


def test_a_term_that_only_follows_the_rate_is_not_said_to_move():
    run = make_run()
    run.probes["variance"][:] = run.probes["lr"][:, None]
    assert "rises by 13.8. Net of the rate, which falls 100-fold, neither moves" in answer(run)
    run.probes["variance"][-1] /= 4
    assert "the first falls 4.0-fold and the second rises by 4.2 ± 0.6" in answer(run)


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("converged", False, "1 of 20 modes did not converge"),
        ("variance", np.inf, "1 of 20 modes are unstable"),
        ("variance", 0, "have no noise"),
    ],
)
def test_a_sum_that_lacks_a_mode_is_missing_with_the_reason(column, value, reason):
    run = make_run(modes=20)
    run.probes[column][-1, 14] = value
    row = records("before-drops", run)[-1]
    assert terms(row, 10) == pytest.approx(sums(10, 0.001))
    assert terms(row, 20) == (None, None, None)
    assert reason in row["notes"]
    assert reason in summarize([run])
    assert "1 of 10 probes have" in answer(run)


def test_fewer_modes_and_adamw_say_why_they_have_no_sum():
    runs = make_run("few"), make_run("many", modes=20), make_run("adamw", modes=20, sgd=False)
    last = {row["run"]: row for row in records("before-drops", *runs)}
    assert "only 3 modes" in last["few"]["notes"]
    assert terms(last["many"], 3) == pytest.approx(terms(last["few"], 3))
    assert (last["adamw"]["lambda_1"], last["adamw"]["trace_3"]) == (10, None)
    assert "heavy-ball SGD alone" in last["adamw"]["notes"]


def test_a_probe_under_other_settings_is_marked():
    run = make_run()
    probe(run, 11, 600, 0.001, 3, settings={"top": 3, "statistics": "running"})
    assert "probed with statistics = running" in records("before-drops", run)[-1]["notes"]
    assert "from epoch 11 it is probed with statistics = running" in answer(run)
    assert "from epoch 5 to 11, λ₁" in answer(run)


def test_autoattack_gives_no_robust_loss():
    run = make_run(attack={"name": "autoattack"}, attacks=(PGD, {"name": "autoattack"}))
    losses = {row["attack"]: row["loss"] for row in records("attacks", run)}
    assert losses == {"none": 1, "pgd-20": 2, "autoattack": None, "worst case": None}
    assert records("overfitting", run)[0]["test_loss"] is None
    assert records("epochs", run)[0]["test_robust_loss"] is None


def test_averaged_weights_logs_notes_and_warnings_reach_the_report():
    run = make_run(ema=True)
    run.notes.append(Note("probe", 3, "The probe failed."))
    run.evaluation["last_ema"].warnings.append("The gradients vanish.")
    assert [row["run"] for row in records("leaderboard", run)] == ["at", "at (averaged)"]
    assert [row["lowest_loss"] for row in records("overfitting", run)] == [1, 0.5]
    assert [(row["scalar"], row["value"]) for row in records("logged", run)] == [("shift", 11)]
    for text in ("The probe failed.", "The gradients vanish."):
        assert text in answer(run)
        assert text in [row["text"] for row in records("notes", run)]


def test_diagnostics_and_modes_carry_what_sampling_gives():
    (row,) = records("diagnostics", make_run())
    assert (row["commutator"], row["sampling_commutator"]) == (0.03, 0.015)
    mode = records("modes", make_run())[0]
    assert (mode["images"], mode["between_halves"], mode["relative_error"]) == (512, 1, 0.125)


def test_pr_is_over_correct_images_and_says_what_it_cannot_guarantee():
    row = records("pr", make_run())[1]
    assert (row["radius"], row["mean"]) == pytest.approx((0.1, (120 + 60 * 0.6) / 180))
    assert "100 draws cannot guarantee" in records("pr-levels", make_run())[1]["notes"]


def test_every_awkward_run_has_an_answer_and_a_summary_by_itself():
    for run in awkward():
        for text in (answer(run), summarize([run])):
            assert not {"nan", "inf", "None", "nan%"} & set(text.replace(",", " ").split())
            assert run.name[:4] in text
