"""One run's accuracies and training loss, and whatever its method logged."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pacrobust.report import reading
from pacrobust.report.conditions import Conditions
from pacrobust.report.figures import marks
from pacrobust.report.figures.canvas import BLUE, GREEN, PAGE, RED, Key, Plot, panels
from pacrobust.results.run import Run

_SPLITS: dict[str, tuple[str, dict[str, Any]]] = {
    "train": ("train", {"color": BLUE, "linestyle": (0, (1, 1))}),
    "val": ("validation", {"color": GREEN, "linestyle": (0, (4, 1.5)), "linewidth": 0.9}),
    "test": ("test", {"color": RED}),
    "ema_test": ("test, averaged weights", {"color": "black", "linewidth": 0.9}),
}
_BEST: dict[str, Any] = {"color": "black", "marker": "*", "linestyle": "", "markersize": 6}


def plots(run: Run) -> Iterator[Plot]:
    """Yield the figure, if the run has finished an epoch."""
    if not run.epochs.rows:
        return
    own = {name: name.removeprefix("log_") for name in run.epochs if name.startswith("log_")}
    scalars = {"train_loss": "the method's training loss"} | own
    sizes = reading.settings_at(run.epochs, -1).get("sizes") or {}
    others = [f"{sizes[s]} {_SPLITS[s][0]}" for s in ("train", "val") if sizes.get(s)]
    kinds = ["robust", "clean", *["verified"] * ("test_verified_accuracy" in run.epochs)]
    yield Plot(
        name=f"{run.name}-seed{run.seed}-training",
        about=run.name,
        caption=f"{run.name}, seed {run.seed}: accuracy on each split, and the method's own "
        + ("loss and scalars." if own else "loss."),
        conditions=f"{run.name}, seed {run.seed}. {Conditions.of_epochs(run)}."
        + (f" Also scored: {' and '.join(others)} images." if others else ""),
        size=(PAGE, 1.95 * math.ceil((len(kinds) + len(scalars)) / 3)),
        draw=functools.partial(_draw, run, kinds, scalars),
    )


def _draw(run: Run, kinds: list[str], scalars: dict[str, str], figure: Figure) -> Iterator[Key]:
    grid = panels(figure, len(kinds) + len(scalars))
    accuracies, rest = dict(zip(kinds, grid, strict=False)), grid[len(kinds) :]
    for kind, axes in accuracies.items():
        for split, (name, line) in _SPLITS.items():
            values = 100 * reading.curve(run, f"{split}_{kind}_accuracy")
            if marks.scored_line(axes, run.epochs, values, **line):
                yield Key(name, line)
        marks.finish(axes, f"{kind} accuracy (%)", empty="not scored")
    best = reading.column(run.epochs, "epoch") == run.best_epochs.get("best", -1)
    by_proof = reading.lookup(run.config, "evaluate.best_by") == "verified-accuracy"
    kind = "verified" if by_proof else "robust"
    chosen = 100 * reading.curve(run, f"val_{kind}_accuracy")[best]
    if np.isfinite(chosen).any():
        accuracies[kind].plot(run.epochs["epoch"][best], chosen, **_BEST)
        yield Key("chosen as best", _BEST)
    for axes in accuracies.values():
        yield from marks.mark_epochs(axes, [run], "epochs")
    for axes, (name, title) in zip(rest, scalars.items(), strict=True):
        marks.scored_line(axes, run.epochs, reading.curve(run, name), color="black")
        marks.finish(axes, title, log=name == "train_loss")
        marks.mark_epochs(axes, [run], None)
