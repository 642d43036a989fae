"""Robust accuracy against the radius, from each image's smallest adversarial distance."""

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pacrobust.report.boards import Board, Standing
from pacrobust.report.reading import Floats
from pacrobust.results.curve import Curve
from pacrobust.results.score import Score


@attrs.frozen(eq=False)
class RadiusCurve:
    """One entry's distances in one norm.

    Attributes:
        seeds: Each seed's curve.
        attacked: The final attacks' accuracy in this norm, by radius, as a mean over seeds.
    """

    entry: Standing
    seeds: list[Curve]
    attacked: dict[float, float]

    @property
    def distances(self) -> NDArray[np.float32]:
        """A row for each seed: 0 if an image is wrong when clean, infinite if unbroken."""
        return np.array([each.distances for each in self.seeds])

    def accuracy(self, radii: ArrayLike) -> Floats:
        """Return each seed's share of images that no point within each radius has broken."""
        return np.array([each.accuracy(radii) for each in self.seeds])


def curves(board: Board, weights: str) -> dict[str, list[RadiusCurve]]:
    """Return, by norm, the curves that all seeds of an entry have."""
    found: dict[str, list[RadiusCurve]] = {}
    for entry in board.entries:
        seeds = [[*score.by_threat.values()] for score in entry.scores.get(weights, ())]
        rows = [{s.curve.norm: s.curve for s in seed if s.curve} for seed in seeds]
        for norm in rows[0] if rows else ():
            if all(norm in row for row in rows):
                curve = RadiusCurve(entry, [row[norm] for row in rows], _attacked(seeds, norm))
                found.setdefault(norm, []).append(curve)
    return found


def describe(board: Board, what: str, *, several: bool) -> str:
    """Caption distances, which the board's threat does not limit; name it only among `several`."""
    own = board.caption.conditions
    images = f"{what}, {own.sample[0]} test images"
    if several:
        return f"{own.dataset}, {images}; the runs of {board.caption.text}"
    return board.caption.text.replace(f"{own.threat}, {own.measure}", images)


def reach(found: list[RadiusCurve]) -> float:
    """Return a radius that covers the threats, and most of the fall of every curve."""
    ends = [1.1 * radius for curve in found for radius in curve.attacked]
    for curve in found:
        finite = curve.distances[np.isfinite(curve.distances) & (curve.distances > 0)]
        ends += [float(np.quantile(finite, 0.97))] if len(finite) else []
    return max(ends, default=0) or 1.0


def _attacked(seeds: list[list[Score]], norm: str) -> dict[float, float]:
    held = [{s.radius: s for s in seed if s.norm == norm and s.attacks} for seed in seeds]
    return {
        radius: float(np.mean([seed[radius].robust.mean() for seed in held]))
        for radius in sorted(held[0])
        if all(radius in seed for seed in held)
    }
