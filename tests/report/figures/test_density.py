import numpy as np
import pytest
from scipy import stats

from pacrobust.report.figures import canvas, density
from pacrobust.results.density import Density
from tests.report.synthetic import make_run, with_density

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

NODES = [[-2, 0, 1, 8], [-2, 0, 8, np.nan]]
WEIGHTS = [[0.01, 0.9, 0.088, 0.002], [0.03, 0.966, 0.004, np.nan]]


def drawn(nodes, weights):
    rules = Density(nodes=np.array(nodes, float), weights=np.array(weights, float), parameters=1000)
    with canvas.styled():
        figure = canvas.compose(density.density_plot(rules, name="d", conditions="A $run$."))
        figure.canvas.draw()
    return figure


def test_the_curve_is_the_stated_gaussian_around_each_node():
    figure = drawn(NODES, WEIGHTS)
    footer = " ".join(figure.get_supxlabel().split())
    assert footer.startswith("A $run$. All 1,000")
    assert "standard deviation 0.5 " in footer
    positive, negative = figure.axes[0].lines[:2]
    for line in (positive, negative):
        kernels = stats.norm.pdf(line.get_xdata()[:, None], [-2, 0, 1, 8], 0.5)
        assert line.get_ydata() == pytest.approx(kernels @ [20, 933, 44, 3])
    assert negative.get_xdata()[[0, -1]].tolist() == [-2, 0]


def test_each_sign_is_counted_without_smoothing():
    positive, negative = (
        dict(line.get_xydata()) for line in drawn(NODES, WEIGHTS).axes[1].lines[:2]
    )
    assert [positive[size] for size in (1, 2, 8)] == pytest.approx([47, 3, 3])
    assert [negative[size] for size in (1, 2, 8)] == pytest.approx([20, 20, 0])


@pytest.mark.parametrize("nodes", [[0], [3], [1, 2], [-3, -1]])
def test_a_small_spectrum_shows_only_the_signs_that_it_has(nodes):
    figure = drawn([nodes], [[1 / len(nodes)] * len(nodes)])
    keys = [text.get_text() for text in figure.legends[0].get_texts()]
    assert ("negative λ" in keys) == (min(nodes) < 0)


def test_a_run_shows_its_latest_density_without_the_stores_padding():
    run = with_density(with_density(make_run(), 1, NODES, WEIGHTS), 5, [[-1, 2]], [[0.5, 0.5]])
    (plot,) = density.plots(run)
    assert "after epoch 5" in plot.conditions
    assert "2 Lanczos steps from 1 random start;" in plot.conditions
    assert not list(density.plots(make_run()))
