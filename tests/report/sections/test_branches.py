import pytest

from pacrobust.report import contents
from pacrobust.report.figures import overlay
from pacrobust.report.figures.canvas import compose, styled
from pacrobust.report.sections.branches import SECTION
from pacrobust.report.study import Study
from tests.report.synthetic import PGD, also, make_run, score

FORK = 5


def branch(seed, shift, name="wider", **options):
    """Its test loss is its parent's plus `shift` after the fork."""
    run = make_run(name, seed, **options)
    run.provenance["lineage"] = [{"run": "at", "epochs": FORK + 1}]
    run.config["train"]["batch_size"] = 512
    run.epochs["test_robust_loss"][FORK + 1 :] += shift
    return run


def row_of(*runs):
    (table,) = SECTION.listings[0].tables(Study.of(runs))
    (row,) = table.records()
    return row


def test_a_branch_is_paired_with_its_parents_run_of_the_same_seed():
    parents = [make_run("at", seed, last=100 + 20 * seed) for seed in (2, 1, 0)]
    row = row_of(*parents, branch(0, -0.1, last=130), branch(1, -0.3, last=152))
    assert (row["parent"], row["fork"], row["seeds"]) == ("at", FORK, 2)
    assert row["changes"] == "train.batch_size = 512"
    figures = [row[key] for key in ("test_loss", "test_loss_sd", "gap", "train_loss", "accuracy")]
    assert figures == pytest.approx([-0.2, 0.02**0.5, -0.2, 0, 31 / 200])
    # Unpaired, the parents' own spread would hide this.
    assert row["verdict"] == "methods differ"


@pytest.mark.parametrize(
    ("options", "note"), [({"radius": 0.1}, "do not compare"), ({"done": 8}, "has not finished")]
)
def test_what_does_not_compare_has_no_difference(options, note):
    row = row_of(make_run("at"), branch(0, 0.1, **options))
    assert (row["test_loss"], row["accuracy"]) == (None, None)
    assert note in row["notes"]


def test_a_branch_pairs_with_its_parent_on_the_attacks_that_both_have_met():
    run = branch(0, 0.1, last=130, attacks=[dict(reversed(PGD.items()))])
    run.evaluation["last"].attacks |= score(10, attacks=[{"name": "ensemble"}]).attacks
    assert row_of(make_run("at", last=100), run)["accuracy"] == pytest.approx(0.15)


def test_a_branch_at_another_radius_is_compared_under_its_parents_threat_alone():
    run = also(branch(0, 0.1, last=10, radius=0.1), "linf", 8 / 255, 130)
    row = row_of(make_run("at", last=100), run)
    assert "L∞ 8/255" in row["conditions"]
    assert (row["accuracy"], row["test_loss"]) == (pytest.approx(0.15), None)


def test_the_changes_show_a_wrapped_method_only_where_it_differs():
    parent, run = make_run("at"), branch(0, 0.1)
    parent.config["method"] = {"name": "pgd-at", "steps": 2, "statistics": "batch"}
    run.config["method"] = {"name": "awp", "base": parent.config["method"] | {"steps": 10}}
    changes = set(row_of(parent, run)["changes"].split(", "))
    assert changes == {"method = awp", "base.steps = 10", "train.batch_size = 512"}


def test_a_parent_with_other_epochs_is_flagged_and_a_renamed_one_is_found_by_them():
    other = make_run("at")
    other.epochs["train_loss"][2] += 1e-9
    assert "are not this parent's" in row_of(other, branch(0, 0.1))["notes"]
    other.name = "at (old)"
    assert row_of(other, make_run("at (new)"), branch(0, 0.1))["parent"] == "at (new)"


def test_the_figure_draws_the_difference_from_the_fork():
    (plot,) = SECTION.plots(Study.of([make_run("at"), branch(0, 0.25)]))
    with styled():
        epochs, losses = compose(plot).axes[1].lines[0].get_data()
    assert epochs.tolist() == list(range(FORK, 12))
    assert losses == pytest.approx([0] + [0.25] * 6)


def test_the_curves_begin_at_the_fork_and_a_best_before_it_is_marked():
    early = branch(0, 0.25)
    early.best_epochs["best"] = FORK
    study = Study.of([make_run("at"), early])
    with styled():
        lines = compose(next(overlay.scores(study))).axes[1].lines
    assert [line.get_xdata()[0] for line in lines[:2]] == [0, FORK]
    (board,) = contents.tables(study, ["leaderboard"])["leaderboard"]
    assert ["parent's weights" in row["notes"] for row in board.records()] == [False, True]
