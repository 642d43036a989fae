"""Robust accuracy against the radius, from each image's smallest adversarial distance."""

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pacrobust.report.boards import Board, Standing
from pacrobust.report.reading import Floats
from pacrobust.results.score import Score


@attrs.frozen(eq=False)
class RadiusCurve:
    """One entry's distances in one norm.

    Attributes:
        distances: A row for each seed: 0 if an image is wrong when clean, infinite if unbroken.
        attacked: The final attacks' accuracy in this norm, by radius, as a mean over seeds.
    """

    entry: Standing
    distances: NDArray[np.float32]
    attacked: dict[float, float]

    def accuracy(self, radii: ArrayLike) -> Floats:
        """Return each seed's share of images that no point within each radius has broken."""
        # Distances are float32, and one that equals the radius there lies within it.
        places = np.asarray(radii, np.float32)
        broken = [np.searchsorted(np.sort(each), places, "right") for each in self.distances]
        return np.asarray(1 - np.array(broken) / self.distances.shape[1], np.float64)


def curves(board: Board, weights: str) -> dict[str, list[RadiusCurve]]:
    """Return, by norm, the curves that all seeds of an entry have."""
    found: dict[str, list[RadiusCurve]] = {}
    for entry in board.entries:
        seeds = [[*score.by_threat.values()] for score in entry.scores.get(weights, ())]
        rows = [{s.curve.norm: s.curve.distances for s in seed if s.curve} for seed in seeds]
        for norm in rows[0] if rows else ():
            if all(norm in row for row in rows):
                distances = np.array([row[norm] for row in rows])
                curve = RadiusCurve(entry, distances, _attacked(seeds, norm))
                found.setdefault(norm, []).append(curve)
    return found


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
