"""The Hessian's whole spectrum: smoothed, and counted without smoothing."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pacrobust.report import modes, reading
from pacrobust.report.conditions import Conditions
from pacrobust.report.figures import marks
from pacrobust.report.figures.canvas import BLUE, GREY, PAGE, RED, Key, Plot, panels
from pacrobust.report.reading import Floats
from pacrobust.results.density import Density
from pacrobust.results.run import Run

_SIDES = {1: ("positive λ", BLUE), -1: ("negative λ", RED)}
_LONE: dict[str, Any] = {"color": GREY, "linestyle": (0, (1, 1.5)), "linewidth": 0.8}
_POINTS_A_WIDTH = 6


def plots(run: Run) -> Iterator[Plot]:
    """Yield the figure of the latest probe that holds a density, if any does."""
    for probe in reversed(modes.spectra(run)):
        if density := probe.density:
            title = f"{run.name}, seed {run.seed}"
            when = f"{'after' if probe.ends_epoch else 'in'} epoch {probe.epoch}"
            plot = density_plot(
                density,
                name=f"{run.name}-seed{run.seed}-density",
                conditions=f"{title}, {when}. {Conditions.of_data(run).setting}; H from "
                f"{probe.scalar('examples'):.0f} training images",
            )
            yield attrs.evolve(plot, about=run.name, caption=f"{title}. {plot.caption}")
            return


def density_plot(density: Density, *, name: str, conditions: str) -> Plot:
    """Return the figure of one density.

    Args:
        density: The quadrature rules.
        name: The stem of its files.
        conditions: Whose Hessian it is. The steps and the smoothing are added to it.
    """
    starts, steps = density.nodes.shape
    least, most = np.nanmin(density.nodes), np.nanmax(density.nodes)
    method = (
        f"All {density.parameters:,} eigenvalues, weight decay included, by "
        f"{reading.counted(steps, 'Lanczos step')} from {reading.counted(starts, 'random start')}; "
        f"the nodes run from {least:.3g} to {most:.3g}. (a) is smoothed by a Gaussian of standard "
        f"deviation {_width(density):g} and begins at the lowest node; (b) is not smoothed"
        + (", and its bands span the starts." if starts > 1 else ".")
    )
    return Plot(
        name=name,
        caption="The Hessian's spectral density, by stochastic Lanczos quadrature. A node stands "
        "for the eigenvalues around it, so bumps and steps in the bulk are not clusters. The "
        "place of an outlier is sharp, but its count is rough.",
        conditions=" ".join(filter(None, [conditions and f"{conditions.rstrip('.')}.", method])),
        size=(PAGE, 2.3),
        draw=functools.partial(_draw, density),
    )


def _width(density: Density) -> float:
    """Return half the mean distance between nodes, to two digits."""
    span = float(np.nanmax(density.nodes) - np.nanmin(density.nodes))
    span = span or float(np.nanmax(np.abs(density.nodes))) or 1.0
    return float(f"{span / (2 * max(density.nodes.shape[1], 10)):.2g}")


def _draw(density: Density, figure: Figure) -> Iterator[Key]:
    smoothed, counted = panels(figure, 2)
    _smoothed(smoothed, density)
    _counted(counted, density)
    for sign, (words, color) in _SIDES.items():
        if (sign * density.nodes > 0).any():
            yield Key(words, {"color": color})
    yield Key("a lone eigenvalue", _LONE)


def _smoothed(axes: Axes, density: Density) -> None:
    known = np.isfinite(density.nodes)
    nodes, width = density.nodes[known], _width(density)
    counts = density.parameters * density.weights[known] / len(density.nodes)
    # Further down, the kernels of the many nodes near 0 would pass for negative eigenvalues.
    low, high = nodes.min(), nodes.max() + 3 * width
    places = np.linspace(low, high, math.ceil(_POINTS_A_WIDTH * (high - low) / width))
    places = np.union1d(places, [0.0]) if low < 0 < high else places
    lone = 1 / (width * math.sqrt(2 * math.pi))
    heights = lone * np.exp(-(((places[:, None] - nodes) / width) ** 2) / 2) @ counts
    floor = lone / 100
    for sign, (_, color) in _SIDES.items():
        side = sign * places >= 0
        axes.plot(places[side], heights[side], color=color)
        axes.fill_between(places[side], floor, heights[side], color=color, alpha=0.2, linewidth=0)
    axes.axhline(lone, **_LONE)
    axes.set_yscale("log")
    axes.set_ylim(floor, 3 * max(lone, heights.max()))
    marks.powers(axes.yaxis)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.set(title="(a) eigenvalues per unit of λ", xlabel="λ")


def _counted(axes: Axes, density: Density) -> None:
    sizes = np.abs(density.nodes[np.isfinite(density.nodes)])
    # Nearer to 0, the nodes are too few to tell eigenvalues apart.
    smallest = _width(density) / 2
    largest = max(float(sizes.max()), 10 * smallest)
    places = np.union1d(sizes[sizes > smallest], [smallest, 2 * largest])
    for sign, (_, color) in _SIDES.items():
        starts = _beyond(density, sign, places)
        axes.step(places, starts.mean(axis=0), where="pre", color=color)
        low, high = starts.min(axis=0), starts.max(axis=0)
        axes.fill_between(places, low, high, step="pre", color=color, alpha=0.2, linewidth=0)
    axes.axhline(1, **_LONE)
    axes.set(xlim=(smallest, 2 * largest), ylim=(0.1, 2 * density.parameters))
    axes.set(xscale="log", yscale="log")
    marks.powers(axes.xaxis)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1.0, 3.0), numticks=8))
    marks.powers(axes.yaxis)
    axes.set(title="(b) eigenvalues at least this far from 0", xlabel="|λ|")


def _beyond(density: Density, sign: int, places: Floats) -> Floats:
    """Return each start's count of the eigenvalues of one sign from each place outwards."""
    outside = sign * density.nodes[:, :, None] >= places
    shares: Floats = np.where(outside, density.weights[:, :, None], 0).sum(axis=1)
    return density.parameters * shares
