"""The Hessian's spectral density, as Gauss quadrature rules."""

import math

import attrs
import numpy as np
from numpy.typing import NDArray
from tabulate import tabulate

Floats = NDArray[np.float64]


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Density:
    """The spectral density of H, weight decay included, from several random start vectors.

    The mean over the starts of Σ weight·f(node) estimates the mean of f over all eigenvalues.

    Attributes:
        nodes: A row of eigenvalues for each start, in rising order. A start that needed fewer
            steps than another has NaN at its end.
        weights: The share of the spectrum that each node stands for. A row sums to 1.
        parameters: The number of eigenvalues.
    """

    nodes: Floats
    weights: Floats
    parameters: int

    def count(self, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
        """Estimate how many eigenvalues lie in [low, high), with the standard error over starts.

        A node stands for the eigenvalues around it, so one that is near a limit blurs the count.
        """
        inside = (low <= self.nodes) & (self.nodes < high)
        counts = self.parameters * np.where(inside, self.weights, 0).sum(1)
        error = counts.std(ddof=1) / math.sqrt(len(counts)) if len(counts) > 1 else math.nan
        return float(counts.mean()), float(error)

    def row(self) -> dict[str, Floats | int]:
        """Return the cells that the store's `/probes` holds for it."""
        cells = {"density_nodes": self.nodes, "density_weights": self.weights}
        return {**cells, "parameters": self.parameters}

    def __repr__(self) -> str:
        least, most = float(np.nanmin(self.nodes)), float(np.nanmax(self.nodes))
        starts, steps = self.nodes.shape
        far = float(f"{max(abs(least), abs(most)) / 10:.1g}")
        limits = [-math.inf, -far, -far / 10, far / 10, far, math.inf]
        names = [f"below {-far:g}", *(f"{limits[i]:g} to {limits[i + 1]:g}" for i in (1, 2, 3))]
        rows = []
        for i, name in enumerate([*names, f"from {far:g}"]):
            count, error = self.count(limits[i], limits[i + 1])
            rows.append([name, f"{count:,.0f}", "" if math.isnan(error) else f"{error:,.0f}"])
        table = tabulate(
            rows,
            ["λ", "eigenvalues", "±"],
            disable_numparse=True,
            colalign=["left", "right", "right"],
        )
        return (
            f"The spectrum runs from {least:.3g} to {most:.3g}, by {steps} Lanczos steps from "
            f"each of {starts} starts. The counts are rough.\n{table}"
        )
