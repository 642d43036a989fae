import io
import itertools

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

from pacrobust.report.figures import canvas
from pacrobust.report.sections import SECTIONS
from pacrobust.report.study import Study
from tests.report.synthetic import awkward, make_run

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

AWKWARD = {run.name: run for run in awkward()}


def plots(*runs):
    study = Study.of(runs)
    return [plot for section in SECTIONS for plot in section.plots(study)]


def drawn(ending, *runs):
    with canvas.styled():
        return canvas.compose(next(p for p in plots(*runs) if p.name.endswith(ending)))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize("name", AWKWARD, ids=lambda name: name[:9])
def test_every_figure_of_an_awkward_run_can_be_composed(name):
    found = plots(AWKWARD[name])
    assert bool(found) == (name != "unborn")
    with canvas.styled():
        for plot in found:
            assert canvas.compose(plot).axes


def test_the_six_panels_show_the_top_two_and_the_median():
    figure = drawn("dynamics", make_run(modes=5))
    assert len(figure.axes) == 6
    lines = [line.get_ydata()[0] for line in figure.axes[1].lines[:3]]
    assert lines == pytest.approx([10, 5, 10 / 3])
    assert [line.get_xdata()[0] for line in sorted_drops(figure.axes[1])] == [5.5, 8.5]
    assert "L∞ 8/255, pgd-20, 200 test images" in figure.get_supxlabel()


def sorted_drops(axes):
    return sorted((x for x in axes.lines if x.get_zorder() == 0), key=lambda x: x.get_xdata()[0])


def test_faulty_modes_leave_a_gap_and_a_mark():
    figure = drawn("dynamics", AWKWARD["faulty"])
    assert {"a mode is unstable", "a mode is unconverged"} <= set(legend(figure))
    assert np.isnan(figure.axes[4].lines[0].get_ydata()[2])


def test_a_curve_breaks_where_its_settings_change():
    figure = drawn("scores", AWKWARD["changed"])
    assert "settings change" in legend(figure)
    assert [list(x.get_xdata()[[0, -1]]) for x in figure.axes[0].lines[:2]] == [[0, 7], [8, 11]]


def test_seeds_are_a_mean_within_a_band():
    axes = drawn("scores", *(make_run("a", seed) for seed in range(3))).axes[0]
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), axes.lines[0].get_ydata()[0], band.max()) == pytest.approx((48, 49, 50))


def test_a_run_keeps_its_colour_when_another_is_absent():
    runs = make_run("unprobed", modes=0), make_run("probed")
    colour = drawn("scores", *runs).axes[0].lines[1].get_color()
    assert drawn("bound-terms", *runs).axes[0].lines[0].get_color() == colour


def test_many_runs_are_split_and_no_text_overlaps_or_leaves_the_figure():
    runs = [make_run(f"_a rather long $name$ {i}", modes=0, best=90 + i) for i in range(9)]
    found = plots(*runs)
    assert [plot.name for plot in found].count("scores") == 2
    for plot in {plot.name: plot for plot in found if not plot.about}.values():
        with canvas.styled():
            figure = canvas.compose(plot)
            figure.canvas.draw()
            texts = [t for t in figure.findobj(Text) if "name" in t.get_text()]
            assert texts
            assert all("$name$" in text.get_text() for text in texts)
            parts = [*figure.axes, *figure.legends, *figure.texts]
            boxes = [part.get_tightbbox() for part in parts]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2)), plot.name
        assert all(figure.bbox.padded(1).contains(*c) for b in boxes for c in b.corners())


def test_files_are_at_print_size_with_embedded_fonts_whatever_the_users_settings():
    with matplotlib.rc_context({"text.usetex": True, "pdf.fonttype": 3, "savefig.dpi": 10}):
        files = canvas.render(next(p for p in plots(make_run()) if p.name == "pr-against-radius"))
    assert Image.open(io.BytesIO(files["png"])).width == 660
    assert b"/FontFile2" in files["pdf"]
    assert b"/Type3" not in files["pdf"]
