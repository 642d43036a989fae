"""Clean and robust accuracy in each class, pooled over seeds."""

import attrs
import numpy as np

from pacrobust import theory
from pacrobust.report.boards import Standing
from pacrobust.report.reading import Floats
from pacrobust.results.outcomes import Counts
from pacrobust.results.run import Run


@attrs.frozen(eq=False)
class ClassShares:
    """Each class's mean over seeds, with its 95% interval over images as `Share.of` gives it."""

    value: Floats
    low: Floats
    high: Floats


@attrs.frozen(eq=False)
class ByClass:
    """One entry's accuracies in the classes that have test images.

    Attributes:
        robust: `None` if no attack was run.
    """

    entry: Standing
    labels: Counts
    sizes: Counts
    clean: ClassShares
    robust: ClassShares | None

    @classmethod
    def of(cls, entry: Standing, weights: str) -> "ByClass":
        """Pool the seeds' verdicts on these weights."""
        scores = entry.scores[weights]
        seeds = np.array([score.clean.labels for score in scores])
        labels, places = np.unique(seeds.ravel(), return_inverse=True)
        sizes = np.ceil(np.bincount(places) / len(scores)).astype(np.int64)

        def shares(correct: object) -> ClassShares:
            totals = np.bincount(places, np.ravel(np.asarray(correct))) / len(scores)
            low = theory.clopper_pearson(np.floor(totals), sizes)[0]
            high = theory.clopper_pearson(np.ceil(totals), sizes)[1]
            return ClassShares(totals * len(scores) / np.bincount(places), low, high)

        robust = shares(entry.robust[weights]) if weights in entry.robust else None
        return cls(entry, labels, sizes, shares([s.clean.correct for s in scores]), robust)

    @property
    def ranked(self) -> ClassShares:
        """The accuracy that classes are ranked by."""
        return self.robust or self.clean

    @property
    def weakest_first(self) -> Counts:
        """The places of the classes, from the least accurate."""
        return np.lexsort((self.clean.value, self.ranked.value))

    def name(self, place: int) -> str:
        """Return the name of the class at this place."""
        return class_name(self.entry.runs[0], int(self.labels[place]))


def class_name(run: Run, label: int) -> str:
    """Return a class's name, or its number if the run stored no names."""
    names = run.provenance.get("classes") or ()
    return str(names[label]) if label < len(names) else str(label)
