"""One run's estimated bound: its terms stacked, the measured gap, and each term by itself."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pacrobust.report import estimates, reading
from pacrobust.report.conditions import Conditions
from pacrobust.report.estimates import GAP, OTHER_LOSS, Estimate
from pacrobust.report.figures import marks
from pacrobust.report.figures.canvas import GREY, PAGE, PALETTE, Key, Plot, panels
from pacrobust.report.reading import Floats
from pacrobust.report.study import Study
from pacrobust.results.bound import TERMS
from pacrobust.results.run import Run
from pacrobust.theory.catoni import MAX_LOSS

_COLORS = dict(
    zip(TERMS, [*(PALETTE[i] for i in (0, 1, 2, 5, 3, 4)), "#999999", "#CCCCCC"], strict=True)
)
_CONSTANT = ("concentration", "confidence")
_TOTAL: dict[str, Any] = {"color": "black", "marker": "o", "markersize": 2, "linewidth": 0.8}
_VACUOUS: dict[str, Any] = {"color": "black", "linestyle": (0, (5, 1.5)), "linewidth": 0.9}
_GUESSING: dict[str, Any] = {"color": "black", "linestyle": (0, (1, 1.2)), "linewidth": 0.9}
_PREDICTED: dict[str, Any] = {"color": GREY, "linestyle": "-.", "marker": ".", "markersize": 2}
_DRAWN: dict[str, Any] = {"color": "black", "marker": "D", "mfc": "white", "mew": 0.6, "ls": ""}
_IN_BULK: dict[str, Any] = {"color": "black", "marker": "x", "linestyle": "", "markersize": 4}
_LINEAR_UP_TO = 4 * MAX_LOSS


def plots(study: Study) -> Iterator[Plot]:
    """Yield a figure for each run that has an estimate at the end of an epoch."""
    for run in study.drawn:
        if probes := estimates.by_epoch(run):
            yield Plot(
                name=f"{run.name}-seed{run.seed}-estimated-bound",
                about=run.name,
                caption=f"{run.name}, seed {run.seed}: the estimated bound beside the measured "
                "gap. Below them, each term that can move has a scale of its own. In (d), "
                "predicted adds (e) and (f) to the training loss, and drawn is the loss of weights "
                "drawn from the posterior and attacked anew, with its standard error.",
                conditions=f"{run.name}, seed {run.seed}. {Conditions.of_epochs(run)}. "
                f"{probes[0].basis}. An estimate from a quadratic model, not a certificate; "
                f"{_verdicts(probes)}. Each KL is divided by β. {OTHER_LOSS}",
                size=(PAGE, 5.4),
                draw=functools.partial(_draw, run, probes),
            )


def _verdicts(probes: list[Estimate]) -> str:
    verdicts = [each.verdict for each in probes]
    if len(set(verdicts)) == 1:
        return f"{verdicts[0]} at every probe"
    counts = [f"{word} at {verdicts.count(word)}" for word in dict.fromkeys(verdicts)]
    return f"{reading.listed(counts)} of {len(verdicts)} probes"


def _draw(run: Run, probes: list[Estimate], figure: Figure) -> Iterator[Key]:
    grid = panels(figure, 9)
    whole, rest, gap, *singles = grid
    epochs = np.array([each.probe.epoch for each in probes], dtype=np.float64)
    terms = {name: np.array([each.terms[name] for each in probes]) for name in TERMS}
    largest = max(terms, key=lambda name: np.abs(terms[name]).mean())
    others = {name: terms[name] for name in (*_CONSTANT, *TERMS) if name != largest}
    for name, words in TERMS.items():
        yield Key(words, {"color": _COLORS[name], "linewidth": 6, "solid_capstyle": "butt"})

    _stack(whole, epochs, others | {largest: terms[largest]})
    yield from _totals(whole, epochs, probes)
    _stack(rest, epochs, others)
    marks.finish(rest, f"(b) without {TERMS[largest]}")
    marks.scored_line(gap, run.epochs, estimates.gaps(run), color="black")
    marks.finish(gap, "(c) measured gap", empty=probes[-1].why_no_gap)
    gap.set_ylabel(GAP.replace("minus", "−"), fontsize=7)

    yield from _drawn(singles[0], epochs, probes)
    moving = [name for name in TERMS if name not in _CONSTANT]
    for axes, letter, name in zip(singles, "defghi", moving, strict=True):
        values = [each.comparable_terms[name] for each in probes]
        axes.plot(epochs, values, color=_COLORS[name], marker="o", markersize=2.2)
        marks.finish(axes, f"({letter}) {TERMS[name]}", log=True, empty="modes lack a σ²")
    for axes in grid:
        yield from marks.mark_epochs(axes, [run], "epochs" if axes is gap else None)
    for axes in grid[:-3]:
        axes.set_xlabel("")


def _stack(axes: Axes, epochs: Floats, terms: dict[str, Floats]) -> None:
    """Stack the positive parts up from 0 and the negative parts down. A lone probe is a bar."""
    places = epochs if len(epochs) > 1 else epochs + max(1, epochs[0]) * np.array([-0.03, 0.03])
    for side in (np.fmax, np.fmin):
        parts = [np.broadcast_to(side(values, 0), places.shape) for values in terms.values()]
        edges = itertools.pairwise(np.cumsum([np.zeros_like(places), *parts], axis=0))
        for name, (near, far) in zip(terms, edges, strict=True):
            if (near != far).any():
                band = axes.fill_between(places, near, far, color=_COLORS[name], linewidth=0)
                band.sticky_edges.y.append(0)


def _totals(axes: Axes, epochs: Floats, probes: list[Estimate]) -> Iterator[Key]:
    """Draw the total over its stack, with the limits that it is judged by."""
    totals = [each.total for each in probes]
    axes.plot(epochs, totals, **_TOTAL)
    yield Key("estimated bound", _TOTAL)
    axes.axhline(MAX_LOSS, **_VACUOUS)
    yield Key("vacuous: ln 10⁴", _VACUOUS)
    axes.axhline(probes[-1].guessing, **_GUESSING)
    yield Key(f"no better than guessing: ln {probes[-1].probe.scalar('classes'):.0f}", _GUESSING)
    low, high = min(0.0, axes.dataLim.y0), max(MAX_LOSS, axes.dataLim.y1)
    marks.finish(axes, "(a) all eight terms, stacked")
    if high > _LINEAR_UP_TO:
        axes.set_yscale("symlog", linthresh=1, linscale=0.7)
        marks.powers(axes.yaxis)
        axes.yaxis.set_major_locator(ticker.SymmetricalLogLocator(base=10, linthresh=1))
        axes.set_ylabel("logarithmic above 1", fontsize=7)
    axes.set_ylim(1.1 * low, high * (2.5 if high > _LINEAR_UP_TO else 1.2))
    if any(each.verdict == "vacuous" for each in probes):
        above = axes.get_yaxis_transform()
        offset: dict[str, Any] = {"xytext": (0, 2), "textcoords": "offset points", "va": "bottom"}
        axes.annotate("↑ vacuous", (0.5, MAX_LOSS), xycoords=above, ha="center", **offset)
    if partial := [each.probe.epoch for each in probes if each.in_bulk]:
        axes.plot(partial, [0.97] * len(partial), transform=axes.get_xaxis_transform(), **_IN_BULK)
        yield Key("modes join the bulk", _IN_BULK)


def _drawn(axes: Axes, epochs: Floats, probes: list[Estimate]) -> Iterator[Key]:
    axes.plot(epochs, [each.predicted_risk for each in probes], **_PREDICTED)
    yield Key("posterior's loss, predicted", _PREDICTED)
    drawn, error = np.array(
        [[each.probe.scalar(f"drawn_risk{end}") for each in probes] for end in ("", "_error")]
    )
    if (known := np.isfinite(drawn + error)).any():
        bars = (drawn - error)[known].clip(0), (drawn + error)[known]
        axes.vlines(epochs[known], *bars, "black", linewidth=0.6)
    if np.isfinite(drawn).any():
        axes.plot(epochs, drawn, markersize=2.2, **_DRAWN)
        yield Key("posterior's loss, drawn", _DRAWN)
