"""Each branch's paired difference from its parent."""

import math
from collections.abc import Iterator

import numpy as np

from pacrobust.report import significance
from pacrobust.report.branches import Branch, branches, score
from pacrobust.report.conditions import Conditions, grouped
from pacrobust.report.entrants import Entrant, cover
from pacrobust.report.figures import branches as figures
from pacrobust.report.section import Listing, Section
from pacrobust.report.significance import Difference
from pacrobust.report.study import Study
from pacrobust.report.table import (
    SEEDS,
    Cell,
    Row,
    Table,
    headed,
    interval,
    number,
    pooled,
    whole,
    words,
)
from pacrobust.results.run import Run

_LOSSES = {"test_robust_loss": "test_loss", "train_robust_loss": "train_loss", "gap": "gap"}
_UNFINISHED = "it or its parent has not finished"
_UNLIKE = "it is not scored as its parent is, so the two do not compare"


def _tables(study: Study) -> Iterator[Table]:
    tested = {b: found for b in branches(study) if (found := _accuracy(b))}
    tests = dict(zip(tested, significance.corrected(list(tested.values())), strict=True))
    by_conditions = grouped((Conditions.of_epochs(b.parent.lead), b) for b in branches(study))
    for caption, members in by_conditions.items():
        yield Table(
            title="Branches minus their parents",
            conditions=caption.text,
            legend="Each Δ is the branch minus its parent under the same seed, after each one's "
            "last epoch. Losses are robust, and gap is test minus train. rise: the test loss above "
            "its lowest since the fork. accuracy: in points, under the final attacks, with its 95% "
            "interval over test images; the verdict also needs a paired t-test over seeds, and "
            f"both are corrected by Holm's method. {SEEDS}",
            headings=headed("run", "parent", "fork", "changes", "seeds")
            | {"test_loss": "Δ test loss", "rise": "Δ rise", "train_loss": "Δ train loss"}
            | {"gap": "Δ gap", "accuracy": "Δ accuracy", "accuracy_interval": "95%"}
            | headed("verdict"),
            rows=[_row(branch, tests.get(branch)) for branch in members],
        )


def _finished(branch: Branch) -> list[tuple[Run, Run]]:
    return [pair for pair in branch.pairs if all(run.status == "finished" for run in pair)]


def _accuracy(branch: Branch) -> Difference | None:
    """Compare under the parent's threat, on the attacks that all have met there."""
    pairs = _finished(branch)
    entrants = [
        Entrant(series, run, {"last": run.evaluation["last"]})
        for pair in pairs
        for series, run in zip((branch.series, branch.parent), pair, strict=True)
        if "last" in run.evaluation
    ]
    if not pairs or len(entrants) < 2 * len(pairs):
        return None
    if (field := next(cover(entrants, entrants[1].score.threat), None)) is None:
        return None
    scores = [(e.run, view) for e in entrants if (view := field.view(e.score)) and view.attacks]
    if len(scores) < len(entrants) or len({Conditions.of_score(*each) for each in scores}) != 1:
        return None
    robust = np.array([each.robust for _, each in scores])
    return significance.compare(robust[0::2], robust[1::2], same_seeds=True)


def _row(branch: Branch, accuracy: Difference | None) -> Row:
    pairs = _finished(branch)
    row = {
        "run": words(branch.series.name, branch.caveat),
        "parent": words(branch.parent.name),
        "fork": whole(branch.fork),
        "changes": words(branch.changes),
        "seeds": whole(len(pairs)),
        "accuracy": Cell(note=_UNLIKE if pairs else _UNFINISHED),
    }
    if accuracy:
        row["accuracy"] = number(accuracy.value, "+.1%")
        row["accuracy_interval"] = interval(accuracy.low, accuracy.high)
        row["verdict"] = words(accuracy.verdict)
    if not pairs or not branch.scored_alike:
        return row | {"test_loss": Cell(note=_UNLIKE if pairs else _UNFINISHED)}
    for name, key in _LOSSES.items():
        row[key] = pooled((score(a, name)[-1] - score(b, name)[-1] for a, b in pairs), "+.3f")
    rises = (_rise(a, branch.fork) - _rise(b, branch.fork) for a, b in pairs)
    return row | {"rise": pooled(rises, "+.3f")}


def _rise(run: Run, fork: int) -> float:
    losses = score(run, "test_robust_loss")[fork:]
    return float(losses[-1] - np.nanmin(losses)) if math.isfinite(losses[-1]) else math.nan


SECTION = Section(
    title="Branches",
    introduction="A branch shares its parent's weights, momentum and random streams up to the "
    "fork, so a difference afterwards is the effect of what it changes. Training is chaotic, "
    "though: any change moves one seed's scores a little, so believe what holds over seeds.",
    listings=(Listing("branches", _tables, "headline"),),
    plots=figures.plots,
)
