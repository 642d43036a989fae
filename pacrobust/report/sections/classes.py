"""Accuracy class by class."""

import functools
from collections.abc import Iterator

from pacrobust.report.boards import boards
from pacrobust.report.classes import ByClass
from pacrobust.report.figures import classes
from pacrobust.report.section import Listing, Section
from pacrobust.report.study import Study
from pacrobust.report.table import Row, Table, headed, interval, number, whole, words

_PAGE_ROWS, _MOST_WHOLE = 200, 20


def _tables(study: Study, *, every_class: bool) -> Iterator[Table]:
    entries = sum(len(board.entries) for board in boards(study))
    for board in boards(study):
        weights = board.weights
        runs = [ByClass.of(e, weights) for e in board.ranked(weights) if weights in e.scores]
        count = max((len(each.labels) for each in runs), default=0)
        shown = count if every_class else min(_MOST_WHOLE, max(1, _PAGE_ROWS // entries))
        only = f" Only each run's weakest {shown} of {count}; --table all-classes has every one."
        yield Table(
            title="Accuracy by class",
            conditions=f"{board.caption.text}; {weights} weights",
            legend="In percent, as the mean over seeds, from each run's weakest class on. With few "
            "images in a class, the weakest is partly so by chance." + only * (shown < count),
            headings=headed("run", "class", "images", "clean")
            | {"clean_interval": "95% interval", "robust": "robust"}
            | {"robust_interval": "95% interval"},
            rows=[_row(each, place) for each in runs for place in each.weakest_first[:shown]],
        )


def _row(run: ByClass, place: int) -> Row:
    row = {"run": words(run.entry.name), "class": words(run.name(place))}
    row["images"] = whole(run.sizes[place])
    for key, shares in (("clean", run.clean), ("robust", run.robust)):
        if shares:
            row[key] = number(shares.value[place], ".1%")
            row[f"{key}_interval"] = interval(shares.low[place], shares.high[place])
    return row


SECTION = Section(
    title="Classes",
    introduction="Robust accuracy often differs between classes far more than clean accuracy does.",
    listings=(
        Listing("classes", functools.partial(_tables, every_class=False)),
        Listing("all-classes", functools.partial(_tables, every_class=True), "raw"),
    ),
    plots=classes.plots,
)
