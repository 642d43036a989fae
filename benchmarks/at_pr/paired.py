"""Intervals for differences between runs that share their seeds and their test images."""

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]


@attrs.frozen(eq=False)
class Mean:
    """A mean over images for each seed, with each image's influence on it."""

    by_seed: Floats
    influence: Floats

    @classmethod
    def of(cls, values: Floats, among: NDArray[np.bool_] | None = None) -> "Mean":
        """Average (seed, image) values over the images that each seed's row of `among` marks."""
        weights = np.ones(values.shape) if among is None else among / among.mean(1, keepdims=True)
        by_seed = (weights * values).mean(1)
        return cls(by_seed, weights * (values - by_seed[:, None]))

    def __sub__(self, other: "Mean") -> "Mean":
        return Mean(self.by_seed - other.by_seed, self.influence - other.influence)

    @property
    def half_width(self) -> float:
        """Of the 95% interval for new seeds and new images, by Welch and Satterthwaite.

        Noise that belongs to one seed on one image is in both terms, so it errs on the wide side.
        """
        seeds, images = self.influence.shape
        of_seeds = self.by_seed.var(ddof=1) / seeds
        of_images = self.influence.mean(0).var(ddof=1) / images
        total = of_seeds + of_images
        freedom = total**2 / (of_seeds**2 / (seeds - 1) + of_images**2 / (images - 1))
        return float(stats.t.ppf(0.975, freedom) * np.sqrt(total))
