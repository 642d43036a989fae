"""How often a random perturbation changes the answer."""

import math
from collections.abc import Iterator

from pacrobust.report.boards import boards
from pacrobust.report.figures import probabilistic
from pacrobust.report.pr import PrPoint, pr_points
from pacrobust.report.section import Listing, Section
from pacrobust.report.study import Study
from pacrobust.report.table import SEEDS, Row, Table, headed, interval, number, pooled, whole, words

_PLACE = headed("run", "weights", "radius")
_NO_IMAGES = "no image is classified correctly"


def _groups(study: Study) -> Iterator[tuple[str, list[PrPoint]]]:
    found = boards(study)
    for board in found:
        for setting, points in pr_points(board).items():
            among = f"; the runs of {board.caption.text}" if found[1:] else ""
            yield f"{board.caption.conditions.dataset}, {setting}{among}", points


def _place(point: PrPoint) -> Row:
    return {
        "run": words(point.entry.name),
        "weights": words(point.weights),
        "radius": number(point.radius, ".3g"),
    }


def _means(study: Study) -> Iterator[Table]:
    for conditions, points in _groups(study):
        yield Table(
            title="Probabilistic robustness",
            conditions=conditions,
            legend="In percent. mean PR: over the images that are classified correctly when clean; "
            "correct is their number. gap: mean PR on training images minus that on test images. "
            + SEEDS,
            headings=_PLACE
            | {"correct": "correct", "mean": "mean PR", "mean_interval": "95% interval"}
            | {"mean_all": "over all images", "gap": "gap"},
            rows=[_place(point) | _mean(point) for point in points],
        )


def _mean(point: PrPoint) -> Row:
    share, seeds = point.mean, point.seeds
    return {
        "correct": whole(share.size),
        "mean": pooled((pr.mean().value for pr in seeds), ".1%", why=_NO_IMAGES),
        "mean_interval": interval(share.low if share.value >= 0 else math.nan, share.high),
        "mean_all": pooled((pr.mean(all_images=True).value for pr in seeds), ".1%"),
        "gap": pooled((pr.gap() for pr in seeds), ".1%"),
    }


def _levels(study: Study) -> Iterator[Table]:
    for conditions, points in _groups(study):
        yield Table(
            title="Images whose PR reaches a level",
            conditions=conditions,
            legend="In percent of the images that are classified correctly, and then of all. "
            f"guaranteed: by each image's own Clopper-Pearson bound at 95%. {SEEDS}",
            headings=_PLACE
            | {"level": "PR >" if points[0].seeds[0].strict else "PR ≥"}
            | {"estimated": "correct: estimated", "guaranteed": "guaranteed"}
            | {"estimated_all": "all: estimated", "guaranteed_all": "guaranteed"},
            rows=[
                _place(point) | _level(point, float(level))
                for point in points
                for level in point.seeds[0].levels
            ],
        )


def _level(point: PrPoint, level: float) -> Row:
    row = {"level": number(1 - level, ".4g")}
    for suffix, every in (("", False), ("_all", True)):
        estimated = (pr.estimated(level, all_images=every).value for pr in point.seeds)
        sure = [pr.guaranteed(level, all_images=every) for pr in point.seeds]
        why = _NO_IMAGES if sure[0] else f"{point.seeds[0].draws} draws cannot guarantee this level"
        row[f"estimated{suffix}"] = pooled(estimated, ".1%", why=_NO_IMAGES)
        row[f"guaranteed{suffix}"] = pooled((s.value for s in sure if s), ".1%", why=why)
    return row


SECTION = Section(
    title="Probabilistic robustness",
    introduction="An image's PR is the chance that a random perturbation leaves it correctly "
    "classified. It says nothing of the worst case.",
    listings=(Listing("pr", _means), Listing("pr-levels", _levels)),
    plots=probabilistic.plots,
)
