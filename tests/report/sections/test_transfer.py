import pytest

from pacrobust.report.sections.transfer import SECTION
from tests.report.pictured import drawn, with_transfer
from tests.report.synthetic import answer, make_run, records


def runs_of(*names, seeds=1, **options):
    return [make_run(name, seed, modes=0, **options) for name in names for seed in range(seeds)]


def test_the_diagonal_is_white_box_and_other_cells_take_every_pair_of_seeds():
    def survivors(source, target):
        if source.name == target.name:
            return 120 if source is target else 140
        return (150 if target.name == "a" else 130) + 10 * source.seed + 4 * target.seed

    runs = with_transfer(runs_of("a", "b", seeds=2), survivors)
    a, b = records("transfer", *runs)
    assert (a["from[a]"], a["other_seeds"]) == pytest.approx((0.6, 0.7))
    assert (a["from[b]"], b["from[a]"]) == pytest.approx((157 / 200, 137 / 200))
    assert a["from[b]_sd"] == pytest.approx(0.02 / 2**0.5)
    ((_, figure),) = drawn(SECTION, *runs)
    assert figure.axes[0].images[0].get_array().tolist()[0] == pytest.approx([60, 78.5])


def test_runs_that_never_met_leave_a_gap():
    runs = with_transfer(
        runs_of("a", "b"), lambda source, target: 120 if source is target else None
    )
    row = records("transfer", *runs)[0]
    assert row["from[b]"] is None
    assert "not measured" in row["notes"]


@pytest.mark.parametrize(("transferred", "warned"), [(117, False), (100, True)])
def test_a_warning_needs_more_than_noise(transferred, warned):
    """McNemar's p is 2/2³ for three images, and 2/2²⁰ for twenty."""

    def survivors(source, target):
        return transferred if (source.name, target.name) == ("b", "a") else 130

    text = answer(*with_transfer(runs_of("a", "b"), survivors))
    assert ("a, seed 0: at best" in text) == warned
    assert ("from b, seed 0 leave 50.0%, and its final attacks 60.0%" in text) == warned
    assert "b, seed 0: at best" not in text


def test_a_run_without_final_attacks_is_held_against_the_diagonal():
    runs = with_transfer(runs_of("a", "b", attacks=()), lambda s, t: 150 if s is t else 100)
    assert "leave 50.0%, and its own examples 75.0%" in answer(*runs)


def test_several_runs_without_a_matrix_are_told_how_to_get_it():
    assert "pacrobust transfer" in answer(*runs_of("a", "b"))
    assert "pacrobust transfer" not in answer(*runs_of("a"))
    assert "pacrobust transfer" not in answer(*with_transfer(runs_of("a", "b"), lambda *_: 150))
