import pytest

from pacrobust.report.latex import to_latex
from pacrobust.report.sections import smoothing
from pacrobust.report.summary import summarize
from tests.report.pictured import drawn
from tests.report.synthetic import HOSTILE, make_run, records, smoothed, tables


def test_only_right_classes_count_and_a_radius_certifies_itself():
    runs = [smoothed(make_run("a", seed, best=None), right=140 + 20 * seed) for seed in (0, 1)]
    (row,) = records("smoothing", *runs)
    # Images 0 to 128r − 1 fall short of the radius r.
    expected = {f"certified_at_{r:g}": (150 - 128 * r) / 200 for r in (0, 0.25, 0.5, 0.75, 1)}
    expected |= {"seeds": 2, "abstains": 0.1, "failure_chance": 0.001}
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert not tables("verified", *runs)


def test_every_output_says_that_it_is_another_classifier():
    run = smoothed(make_run(HOSTILE), HOSTILE)
    ((plot, _),) = drawn(smoothing.SECTION, run)
    latex = to_latex({"smoothing": tables("smoothing", run)})
    for text in (plot.conditions, summarize([run]), latex):
        assert "not of the model itself" in text
    assert "at most 0.1%" in plot.conditions
    assert "U+" not in latex.partition("midrule")[0]


def test_each_smoothing_has_a_curve_that_never_shows_more_than_holds():
    runs = smoothed(make_run("a", 0)), smoothed(make_run("a", 1, best=None), "wide", 0.5, 100)
    ((_, figure),) = drawn(smoothing.SECTION, *runs)
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == ["a, best, smoothing", "a, last, wide"]
    for line, right in zip(figure.axes[0].lines, (150, 100), strict=True):
        assert line.get_drawstyle() == "steps-pre"
        for radius, accuracy in line.get_xydata():
            assert accuracy == pytest.approx(sum(i / 128 >= radius for i in range(right)) / 2)
