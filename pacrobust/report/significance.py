"""Whether two accuracies on the same images differ by more than noise."""

import math

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import special

LEVEL = 0.05


@attrs.frozen
class Difference:
    """The first accuracy minus the second.

    Attributes:
        value: The difference of the means over seeds and images.
        low: The lower end of its 95% interval over test images, not corrected for multiplicity.
        high: The upper end.
        p_images: The p-value of no difference between these networks on other test images.
        p_seeds: That of no difference under other seeds; NaN where seeds cannot tell.
    """

    value: float
    low: float
    high: float
    p_images: float
    p_seeds: float

    @property
    def beyond_images(self) -> bool:
        return self.p_images < LEVEL

    @property
    def within_seeds(self) -> bool:
        return self.p_seeds >= LEVEL

    @property
    def shown(self) -> bool:
        """Whether it passes every test that can be made."""
        return self.beyond_images and not self.within_seeds

    @property
    def verdict(self) -> str:
        if not self.beyond_images:
            return "within noise"
        if self.within_seeds:
            return "within seed noise"
        return "networks differ" if math.isnan(self.p_seeds) else "methods differ"


def compare(
    first: NDArray[np.bool_], second: NDArray[np.bool_], *, same_seeds: bool = False
) -> Difference:
    """Compare two sets of outcomes, each with a row for a seed and a column for an image.

    Over images it is McNemar's exact test for one network each, and otherwise a paired t-test
    of each image's mean over seeds. Over seeds it is Welch's test, or a paired t-test if the
    rows of both come from the `same_seeds` runs.
    """
    gains = first.mean(axis=0) - second.mean(axis=0)
    value, size = float(gains.mean()), len(gains)
    error = _standard_error(gains)
    if len(first) == len(second) == 1 or not error > 0:
        p_images = _sign_test(int(np.sum(gains > 0)), int(np.sum(gains < 0)))
    else:
        p_images = _t_test(value, error, size - 1)
    # With no image to tell them apart, the share of such images is still only known to 3/n.
    margin = float(special.stdtrit(size - 1, 1 - LEVEL / 2)) * error if error > 0 else 3 / size
    return Difference(
        value,
        max(-1.0, value - margin),
        min(1.0, value + margin),
        p_images,
        _over_seeds(first.mean(axis=1), second.mean(axis=1), same_seeds),
    )


def corrected(family: list[Difference]) -> list[Difference]:
    """Correct the p-values for the number of comparisons, by Holm's method."""
    images = holm([each.p_images for each in family])
    seeds = holm([each.p_seeds for each in family])
    return [
        attrs.evolve(each, p_images=p, p_seeds=q)
        for each, p, q in zip(family, images, seeds, strict=True)
    ]


def holm(p_values: list[float]) -> list[float]:
    """Return Holm's adjusted p-values. NaN stands for a test that was not made."""
    values = np.array(p_values, dtype=np.float64)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1))
    return [float(value) for value in np.minimum(values, 1)]


def _sign_test(wins: int, losses: int) -> float:
    if wins == losses:
        return 1.0
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))


def _over_seeds(first: NDArray[np.float64], second: NDArray[np.float64], paired: bool) -> float:
    if min(len(first), len(second)) < 2:
        return math.nan
    samples = [first - second] if paired else [first, second]
    variances = np.array([_standard_error(each) ** 2 for each in samples])
    if variances.sum() < 1e-24:
        return math.nan
    freedom = variances.sum() ** 2 / np.sum(variances**2 / [len(each) - 1 for each in samples])
    return _t_test(first.mean() - second.mean(), math.sqrt(variances.sum()), freedom)


def _standard_error(values: NDArray[np.float64]) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.nan


def _t_test(value: float, error: float, freedom: float) -> float:
    return 2 * float(special.stdtr(freedom, -abs(value) / error))
