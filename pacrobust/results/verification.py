"""What verifiers proved of each image."""

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.results.outcomes import Counts, Flags, Share


@attrs.frozen(kw_only=True, eq=False)
class VerifierOutcome:
    """One verifier's part of a score.

    Attributes:
        verifier: Its name and options as JSON.
        tried: The images that it was given: those still unbroken and unverified at its turn.
        verified: Those of them that it proved robust.
        falsified: Those of them for which it found a point that the model misclassifies.
        audited: How many broken images it was given too. It verified none of them.
        seconds: How long it took.
    """

    verifier: str
    tried: Flags
    verified: Flags
    falsified: Flags
    audited: int
    seconds: float = 0.0


@attrs.frozen(kw_only=True, eq=False)
class SmoothingOutcome:
    """The certificates of a smoothed classifier, which is not the model itself.

    Attributes:
        verifier: Its name and options as JSON.
        labels: Each image's class.
        predictions: The smoothed classifier's, or −1 where it abstains.
        radii: The radius within which each prediction stays, or 0 where it abstains.
        failure_chance: The most probability with which one image's certificate is wrong.
        seconds: How long it took.
    """

    verifier: str
    labels: Counts
    predictions: Counts
    radii: NDArray[np.float32]
    failure_chance: float
    seconds: float = 0.0

    def accuracy(self, radius: float) -> Share:
        """Return the share of images that are correct and certified at this radius."""
        wide_enough = self.radii.astype(np.float64) >= radius
        return Share.of((self.predictions == self.labels) & wide_enough)

    @property
    def abstained(self) -> Share:
        return Share.of(self.predictions < 0)

    @property
    def caveat(self) -> str:
        """What a reader of its figures must know."""
        return (
            "certifies a smoothed classifier, not the model itself. It abstains on "
            f"{self.abstained.value:.2%}, and each image's certificate is wrong with a chance of "
            f"at most {100 * self.failure_chance:.3g}%."
        )
