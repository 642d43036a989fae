import pytest
from scipy import stats

from pacrobust.report.sections.classes import SECTION
from tests.report.pictured import drawn, with_classes
from tests.report.synthetic import make_run, records


def test_seeds_are_pooled_in_each_class_and_the_weakest_comes_first():
    runs = [make_run("a", seed, best=best, modes=0) for seed, best in enumerate((101, 121))]
    runs = [with_classes(run, ["$cat$", "dog"]) for run in runs]
    dog, cat = records("classes", *runs)
    assert (dog["class"], dog["images"], dog["clean"], dog["robust"]) == ("dog", 100, 0.9, 0.55)
    assert (cat["class"], cat["robust"]) == ("$cat$", 0.56)
    exact = stats.binomtest(55, 100).proportion_ci()
    assert (dog["robust_interval_low"], dog["robust_interval_high"]) == pytest.approx(exact)
    ((_, figure),) = drawn(SECTION, *runs)
    assert [each.get_text() for each in figure.axes[0].get_yticklabels()] == ["$cat$", "dog"]
    assert figure.axes[1].lines[0].get_xdata().tolist() == pytest.approx([56, 55])


def test_a_thousand_classes_and_many_runs_stay_short():
    names = [f"class {i}" for i in range(1000)]
    runs = [make_run(f"r{i}", best=1500 + i, images=2000, epochs=2, modes=0) for i in range(11)]
    runs = [with_classes(run, names) for run in runs]
    assert len(records("classes", *runs)) <= 200
    assert len(records("all-classes", runs[0])) == 1000
    ((plot, _),) = drawn(SECTION, *runs)
    assert plot.size[1] < 8
    assert "the 8 most robust of 11 runs" in plot.conditions


def test_a_run_without_attacks_or_names_has_clean_figures_by_number():
    row = records("classes", make_run(attacks=(), modes=0))[0]
    assert (row["class"], row["clean"], row["robust"]) == ("0", 0.9, None)
