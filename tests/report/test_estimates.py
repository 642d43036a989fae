import math

import numpy as np
import pytest

from pacrobust.report import estimates
from pacrobust.report.figures import canvas, stack
from pacrobust.report.study import Study
from pacrobust.report.summary import summarize
from pacrobust.results.bound import TERMS
from tests.report.synthetic import (
    STEPS,
    answer,
    estimated,
    extended,
    make_run,
    own_loop,
    probe,
    records,
    stationary,
    tables,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

# At epoch 11, `estimated` has these terms besides the KL of the weights.
REST = 1 / 12 + 0.06 + 0.03 + 0.2 + 1e-7 + 0.3 + 0.1


def figure_of(run):
    (plot,) = stack.plots(Study.of([run]))
    with canvas.styled():
        return canvas.compose(plot)


def extent(band, epoch):
    points = band.get_paths()[0].vertices
    heights = points[points[:, 0] == epoch, 1]
    return heights.min(), heights.max()


def test_the_last_estimate_stands_beside_the_gap_and_the_drawn_loss():
    runs = [estimated(make_run("a", seed)) for seed in (0, 1)]
    (row,) = records("estimate", *runs)
    assert (row["epoch"], row["verdict"]) == (11, "vacuous")
    assert (row["total"], row["total_sd"]) == pytest.approx((1016 + REST, 10 / math.sqrt(2)))
    assert row["total_error"] == pytest.approx(0.004 / math.sqrt(2))
    assert row["gap"] == pytest.approx(5 / 12 + 0.005 + 11 / 24)
    assert (row["predicted_risk"], row["drawn_risk"]) == pytest.approx((1 / 12 + 0.09, 2))
    (terms,) = records("estimate-terms", *runs)
    assert sum(terms[name] for name in TERMS) == pytest.approx(row["total"])
    (bulk,) = records("estimate-posterior", *runs)
    assert (bulk["modes"], bulk["hessian_trace"], bulk["bulk_variance"]) == (3, 80, 0.0025)
    assert "which is vacuous" in answer(*runs)
    assert "neither the paper's bound terms nor a certificate" in answer(*runs)


@pytest.mark.parametrize(
    ("total", "verdict"),
    [(1.38, "better than guessing"), (1.39, "no better than guessing"), (9.22, "vacuous")],
)
def test_the_verdict_turns_at_ln_classes_and_at_the_ceiling(total, verdict):
    run = estimated(make_run(), weight_kl=total - REST)
    assert records("estimate", run)[0]["verdict"] == verdict


def test_a_mean_over_seeds_does_not_hide_a_vacuous_one():
    runs = [estimated(make_run("a", seed), weight_kl=kl) for seed, kl in enumerate([2, 10])]
    assert "vacuous for 1 seed" in records("estimate", *runs)[0]["verdict"]


def test_seeds_meet_at_the_last_probe_that_all_have():
    runs = [estimated(make_run("a", seed)) for seed in (0, 1)]
    runs[1].probes["estimated_bound"][-1] = np.nan
    assert records("estimate", *runs)[0]["epoch"] == 9


def test_what_was_not_measured_is_missing_with_its_reason():
    runs = estimated(own_loop(), drawn=np.nan), estimated(make_run(sgd=False)), make_run("plain")
    own, adamw = records("estimate", *runs)
    assert own["gap"] is own["drawn_risk"] is None
    assert "not scored" in own["notes"]
    assert "probe.draws" in own["notes"]
    assert "all modes join the bulk" in adamw["notes"]
    assert "The probes of plain hold no estimate" in answer(*runs)
    assert "estimate" not in answer(make_run())


def test_only_a_probe_at_an_epochs_end_has_a_gap():
    rows = records("estimates", estimated(make_run()))
    assert [row["gap"] is None for row in rows] == [row["step"] % STEPS > 0 for row in rows]
    assert {row["variance_kind"] for row in rows if row["gap"] is None} == {"transient"}


@pytest.mark.parametrize("change", [{"modes": 4}, {"radius": 0.1}, {"train_data": "other"}])
def test_unlike_runs_get_tables_of_their_own(change):
    runs = estimated(make_run("a")), estimated(make_run("b", **change))
    first, second = tables("estimate", *runs)
    assert first.conditions != second.conditions


def test_probing_the_last_weights_anew_changes_the_table_and_not_the_curve():
    run = make_run()
    probe(run, 11, 12 * STEPS, 0.001, 3, settings={"top": 3, "prior_std": 0.5})
    estimated(run)
    assert "prior spread 0.5" in tables("estimate", run)[0].conditions
    assert [each.probe.epoch for each in estimates.by_epoch(run)] == [1, 3, 5, 6, 7, 8, 9, 11]
    assert {each.basis.prior_std for each in estimates.by_epoch(run)} == {None}


def test_the_modes_have_the_reshuffled_variance_beside_the_papers():
    first = records("modes", estimated(make_run()))[0]
    assert first["reshuffled_variance"] == pytest.approx(stationary(10, 0.05, 0.001) / 3)
    assert "none is stored" in records("modes", make_run())[0]["notes"]
    unstable = extended(make_run(), lambda _: {"reshuffled_variance": np.full(3, np.inf)})
    assert records("modes", unstable)[0]["reshuffled_variance"] is None


def test_the_stack_reaches_the_total_and_the_rest_shows_without_the_largest():
    whole, rest, gap, *_ = figure_of(estimated(make_run())).axes
    assert extent(whole.collections[-1], 11) == pytest.approx((REST, 1011 + REST))
    assert extent(rest.collections[-1], 11)[1] == pytest.approx(REST)
    assert (whole.get_yscale(), rest.get_yscale()) == ("symlog", "linear")
    assert [x.get_ydata()[0] for x in whole.lines[1:3]] == pytest.approx(np.log([1e4, 4]))
    assert "vacuous" in whole.texts[0].get_text()
    assert gap.lines[0].get_ydata()[0] == pytest.approx(0.5)


def test_a_negative_term_hangs_below_zero():
    figure = figure_of(estimated(make_run(), weight_kl=2, mode_risk=-0.5))
    whole = figure.axes[0]
    assert extent(whole.collections[-1], 11) == pytest.approx((-0.5, 0))
    assert whole.get_ylim()[0] < -0.5
    assert not whole.texts
    assert "no better than guessing at every probe" in " ".join(figure.get_supxlabel().split())


def test_the_summary_of_a_suite_gives_each_verdict():
    loose, tight = estimated(make_run("a")), estimated(make_run("b"), weight_kl=0.5)
    assert f"The estimated bound is {1011 + REST:,.2f}: vacuous." in summarize([loose])
    both = summarize([loose, tight, make_run("c")])
    assert f"for b (seed 0) is {0.5 + REST:.2f}: better than guessing." in both
    assert "estimated bound" not in summarize([make_run("c")])
