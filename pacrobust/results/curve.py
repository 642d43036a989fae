"""Each image's smallest adversarial distance, and so robust accuracy against the radius."""

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pacrobust.errors import InputError


@attrs.frozen(kw_only=True, eq=False)
class Curve:
    """Upper bounds on the distance to a misclassified point.

    Attributes:
        norm: The norm of the distances.
        distances: One for each image: 0 if it is wrong when clean, infinite if none was found.
        seconds: How long it took.
        warning: Why the distances are probably too large, if there are signs of that.
    """

    norm: str
    distances: NDArray[np.float32]
    seconds: float = 0.0
    warning: str | None = None

    def accuracy(self, radii: ArrayLike) -> NDArray[np.float64]:
        """Return, for a radius or for each of several, the share of images beyond it."""
        radii = np.asarray(radii, np.float64)
        if not (np.isfinite(radii) & (radii >= 0)).all():
            raise InputError(f"Radii must be finite and at least 0, not {radii}.")
        broken = np.searchsorted(np.sort(self.distances).astype(np.float64), radii, "right")
        return (len(self.distances) - broken) / len(self.distances)

    def capped(self, radius: float, broken: NDArray[np.bool_]) -> "Curve":
        """Return the curve given that an attack has broken these images within this radius."""
        cap = np.float32(radius)
        if float(cap) > radius:
            cap = np.nextafter(cap, np.float32(0))
        distances = np.where(broken, np.minimum(self.distances, cap), self.distances)
        return attrs.evolve(self, distances=distances)
