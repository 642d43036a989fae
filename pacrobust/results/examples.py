"""A few adversarial examples, kept small for the report."""

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.results.outcomes import Counts

LEVELS = 127
"""The stored value of an example's largest change."""


@attrs.frozen(kw_only=True, eq=False)
class AdversarialExamples:
    """Test images that were correct when clean and that an attack broke, one in each row.

    The pixels are rounded, and serve only for looking at.

    Attributes:
        positions: Their places among the test images.
        labels: Their classes.
        confidence: The probability of that class on the clean image.
        predicted: The class that the model gave the adversarial image.
        predicted_confidence: Its probability.
        images: Shape (N, 1 or 3, height, width).
        changes: The perturbations of those pixels, from −127 to 127.
        largest: The change, in pixel units, that 127 stands for.
        stride: Of a large image, only every so many rows and columns are kept.
        channel: The one that is kept, unless the images are grey or in colour.
    """

    positions: Counts
    labels: Counts
    confidence: NDArray[np.float32]
    predicted: Counts
    predicted_confidence: NDArray[np.float32]
    images: NDArray[np.uint8]
    changes: NDArray[np.int8]
    largest: NDArray[np.float32]
    stride: int = 1
    channel: int | None = None

    @property
    def perturbations(self) -> NDArray[np.float64]:
        """The changes in pixel units."""
        return self.changes * self.largest.astype(np.float64)[:, None, None, None] / LEVELS

    @property
    def adversarial(self) -> NDArray[np.float64]:
        """The perturbed images, in [0, 1]."""
        return (self.images / 255 + self.perturbations).clip(0, 1)
