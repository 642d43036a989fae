import numpy as np
import pytest
from scipy import stats

from pacrobust.report.ranks import spearman
from tests.report.synthetic import answer, estimated, make_run, records, stationary, tables

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EPOCHS = np.array([1, 3, 5, 6, 7, 8, 9, 11])


def rho(first, second):
    return stats.spearmanr(first, second).statistic


def with_gaps(run, gaps):
    run.epochs["train_robust_loss"][:] = 1
    run.epochs["test_robust_loss"][:] = 1 + np.asarray(gaps)
    return run


def noise(seed):
    return np.random.default_rng(seed).normal(size=12)


def methods(*gaps, **options):
    return [
        with_gaps(estimated(make_run(f"run {i}", **options), weight_kl=100 + i), gap)
        for i, gap in enumerate(gaps)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_ties_and_missing_points_are_handled_as_scipy_does(seed):
    first, second = np.random.default_rng(seed).integers(0, 5, (2, 20)).astype(float)
    first[3], second[7] = np.nan, np.nan
    found = spearman(first, second)
    assert found.points == 18
    assert found.value == pytest.approx(stats.spearmanr(first, second, nan_policy="omit")[0])


@pytest.mark.parametrize(
    ("values", "gaps", "reason"),
    [
        ([1, 2, np.nan], [1, 2, 3], "it takes 3 points"),
        ([0.3, 0.1 + 0.2, 0.3], [1, 2, 3], "it is constant"),
        ([1, 2, 3], [1, 1, 1], "the gap is constant"),
    ],
)
def test_a_short_or_constant_series_has_a_reason_and_no_figure(values, gaps, reason):
    found = spearman(np.array(values, float), np.array(gaps, float))
    assert np.isnan(found.value)
    assert found.missing.startswith(reason)


def test_within_a_run_each_seed_has_its_own_correlation():
    runs = [with_gaps(estimated(make_run("a", seed)), noise(seed)) for seed in (0, 1)]
    (row,) = records("within-runs", *runs)
    seeds = [rho(EPOCHS * 5 % 7, noise(seed)[EPOCHS]) for seed in (0, 1)]
    assert row["probes"] == row["mode_risk_points"] == 8
    assert row["mode_risk"] == pytest.approx(np.mean(seeds))
    assert row["mode_risk_sd"] == pytest.approx(np.std(seeds, ddof=1))
    assert row["confidence"] is None
    assert "confidence: it is constant" in row["notes"]
    assert "not independent, and both series follow time" in answer(*runs)


def test_the_papers_terms_and_time_itself_are_correlated_too():
    (row,) = records("within-runs", with_gaps(estimated(make_run(modes=1)), noise(2)))
    variance = stationary(10, 0.05, np.array([0.1] * 3 + [0.01] * 3 + [0.001] * 2))
    expected = [rho(each, noise(2)[EPOCHS]) for each in (variance, -np.log(variance), EPOCHS)]
    assert [row["trace"], row["entropy"], row["time"]] == pytest.approx(expected)


def test_a_sum_that_lacks_a_mode_is_left_out_and_the_total_is_not():
    run = with_gaps(make_run(), noise(3))
    run.probes["variance"][0, 0] = np.inf
    (row,) = records("within-runs", estimated(run))
    assert [row[f"{name}_points"] for name in ("total", "mode_kl", "trace")] == [8, 7, 7]
    assert row["mode_kl"] == pytest.approx(rho(EPOCHS[1:] // 4, noise(3)[EPOCHS[1:]]))
    assert "over the 7 probes" in row["notes"]


def test_gaps_under_an_earlier_attack_are_left_out():
    run = estimated(make_run())
    run.epochs.settings.append({"attack": {"name": "apgd"}})
    run.epochs["settings"][7:] = 1
    assert records("within-runs", run)[0]["probes"] == 4


def test_across_runs_the_seeds_of_one_are_one_point():
    runs = methods(0.3, 0.1, 0.2, 0.6)
    runs.append(with_gaps(estimated(make_run("run 0", 1), weight_kl=100), 0.7))
    rows = {row["figure"]: row for row in records("across-runs", *runs)}
    assert rows["the estimated bound"]["runs"] == 4
    expected = rho(range(4), [0.5, 0.1, 0.2, 0.6])
    assert rows["the estimated bound"]["correlation"] == pytest.approx(expected)
    assert rows["concentration"]["correlation"] is None
    assert "±1 one time in 12" in answer(*runs)
    assert "different epochs" not in answer(*runs)
    assert "different epochs" in answer(*runs, estimated(make_run("longer", epochs=16)))


@pytest.mark.parametrize(
    "change", [{"modes": 4}, {"radius": 0.1}, {"train_data": "b"}, {"done": 8}]
)
def test_an_unlike_or_unfinished_run_is_no_third_point(change):
    runs = [*methods(0.1, 0.2), estimated(make_run("other", **change))]
    rows = records("across-runs", *runs)
    assert rows[0]["runs"] == 2
    assert all(row["correlation"] is None and "it takes 3" in row["notes"] for row in rows)
    assert ("Without other" in tables("across-runs", *runs)[0].legend) == ("done" in change)
