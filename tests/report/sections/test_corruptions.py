"""The tables of corruptions, on outcomes with known counts."""

import numpy as np
import pytest
from scipy.stats import binomtest

from pacrobust.report.figures.canvas import render
from pacrobust.report.sections.corruptions import SECTION
from pacrobust.report.study import Study
from pacrobust.results.corruption import CorruptionOutcome
from tests.report.synthetic import HOSTILE, IMAGES, flags, make_run


def run_with(name, seed, counts, images="a", options='{"name": "c"}', **more):
    run = make_run(name, seed, epochs=2, modes=0, best=None, **more)
    run.evaluation["last"].corruptions["c"] = CorruptionOutcome(
        corruption=options,
        fingerprint=images,
        types='["fog", "fog", "spatter"]',
        severities=np.array([1, 2, 1]),
        in_mean=np.array([True, True, False]),
        labels=np.arange(IMAGES) % 4,
        correct=np.array([flags(count) for count in counts]),
    )
    return run


def tables(*runs):
    study = Study.of(runs)
    return [listing.tables(study) for listing in SECTION.listings]


def test_seeds_are_pooled_and_extra_types_stay_out_of_the_mean():
    runs = run_with(HOSTILE, 0, [160, 80, 0]), run_with(HOSTILE, 1, [120, 40, 20])
    (means,), (types,), (each,) = tables(*runs)
    (row,), exact = means.records(), binomtest(100, IMAGES).proportion_ci()
    assert [row[key] for key in ("mean", "severity_1", "severity_2")] == pytest.approx(
        [0.5, 0.7, 0.3]
    )
    assert row["mean_sd"] == pytest.approx(0.02**0.5)
    assert (row["mean_interval_low"], row["mean_interval_high"]) == pytest.approx(tuple(exact))
    fog, spatter = types.records()
    assert (fog[f"run {HOSTILE}"], spatter[f"run {HOSTILE}"]) == pytest.approx((0.5, 0.05))
    assert "not in the mean" in spatter["notes"]
    assert [row["accuracy"] for row in each.records()] == pytest.approx([0.7, 0.3, 0.05])
    (plot,) = SECTION.plots(Study.of(runs))
    assert render(plot)["png"]


@pytest.mark.parametrize(
    ("change", "sets"),
    [
        ({"radius": 0.5}, 1),
        ({"images": "b"}, 2),
        ({"train_data": "b"}, 2),
        ({"options": '{"name": "c", "strength": 2}'}, 2),
    ],
)
def test_only_the_same_images_and_settings_share_a_table(change, sets):
    means, _, _ = tables(run_with("a", 0, [1, 1, 1]), run_with("b", 0, [1, 1, 1], **change))
    assert len({table.conditions for table in means}) == len(means) == sets


def test_weights_from_elsewhere_join_the_runs():
    imported = run_with("a", 0, [1, 1, 1], train_data=None)
    imported.provenance["imported"] = True
    (means,), _, _ = tables(imported, run_with("b", 0, [1, 1, 1]))
    assert len(means.rows) == 2


def test_a_seed_without_the_corruption_is_named():
    (means,), _, _ = tables(run_with("a", 0, [1, 1, 1]), make_run("a", 1, epochs=2, modes=0))
    assert "without seed 1" in means.records()[0]["notes"]
