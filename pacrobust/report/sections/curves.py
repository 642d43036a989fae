"""Robust accuracy at every radius."""

from collections.abc import Iterator

import numpy as np

from pacrobust.config.norms import norm_symbol
from pacrobust.report.boards import WEIGHTS, boards
from pacrobust.report.curves import RadiusCurve, curves, describe, reach
from pacrobust.report.figures import curves as figures
from pacrobust.report.section import Listing, Section
from pacrobust.report.study import Study
from pacrobust.report.table import SEEDS, Row, Table, headed, pooled, words
from pacrobust.results.score import describe_threat

_MULTIPLES = (0.25, 0.5, 1, 2)
_UNBROKEN = "no adversarial point was found for half of the images"


def _tables(study: Study) -> Iterator[Table]:
    several = len(boards(study)) > 1
    for board in boards(study):
        by_weights = {weights: curves(board, weights) for weights in WEIGHTS}
        for norm in dict.fromkeys(norm for each in by_weights.values() for norm in each):
            found = [(w, curve) for w, each in by_weights.items() for curve in each.get(norm, ())]
            radii = _radii(norm, [curve for _, curve in found])
            yield Table(
                title=f"Smallest adversarial distances in {norm_symbol(norm)}",
                conditions=describe(board, f"{norm_symbol(norm)} distances", several=several),
                legend="median: over all test images, with 0 for one that is wrong when clean. "
                "Then robust accuracy at each radius, and the share of images for which no point "
                f"was found, in percent. {SEEDS}",
                headings=headed("run", "weights", "median")
                | {_key(r): f"at {describe_threat(norm, r).split()[-1]}" for r in radii}
                | {"none_found": "none found"},
                rows=[_row(weights, curve, radii) for weights, curve in found],
            )


def _radii(norm: str, found: list[RadiusCurve]) -> list[float]:
    """Return the threats' radii, and a few multiples of the first."""
    own = sorted({radius for curve in found for radius in curve.attacked if radius})
    first = own[0] if own else float(f"{reach(found) / 2:.1g}")
    radii = sorted({0.0, *own, *(first * multiple for multiple in _MULTIPLES)})
    return [radius for radius in radii if radius < 1 or norm != "linf"]


def _key(radius: float) -> str:
    return f"accuracy_at_{radius:.6g}"


def _row(weights: str, curve: RadiusCurve, radii: list[float]) -> Row:
    accuracies = zip(radii, curve.accuracy(radii).T, strict=True)
    return {
        "run": words(curve.entry.name),
        "weights": words(weights),
        "median": pooled(np.median(curve.distances, axis=1), why=_UNBROKEN),
        "none_found": pooled(np.isinf(curve.distances).mean(axis=1), ".1%"),
    } | {_key(radius): pooled(seeds, ".1%") for radius, seeds in accuracies}


SECTION = Section(
    title="Accuracy against the radius",
    introduction="Each image's smallest adversarial distance gives robust accuracy at every radius "
    "at once. A search finds the distances, so they and the accuracies are upper bounds.",
    listings=(Listing("distances", _tables),),
    plots=figures.plots,
)
