"""Cheap attacks on a sample of the images that survived, which should break next to none."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust import registry
from pacrobust.core.interfaces import Attack
from pacrobust.core.source import SplitSource
from pacrobust.core.threat import Threat
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.passes import BATCH_SIZE
from pacrobust.evaluation.verdicts import CHANCE, WRONG
from pacrobust.results.outcomes import Outcome, worst_of

_SAMPLE = 128
_SEARCHED = 64
_QUERIES = (10, 300)
_QUERIES_A_SURVIVOR = 3  # PGD-20 spends 20 forward and 20 backward passes on each
_MARGIN = 0.01  # of all test images
_FEWEST = 3
_SURE = 0.75  # a random network's image stands, or falls, on this share of the draws
_BASELINES = {"fgsm": "FGSM", "random": "Random noise"}


@attrs.frozen(eq=False)
class Survivors:
    """The images that no attack broke.

    Attributes:
        judge: Holds the network.
        threat: What the attacks could do.
        sample: Up to one batch of them.
        count: How many there are.
        images: How many images were attacked.
    """

    judge: Judge
    threat: Threat
    sample: SplitSource
    count: int
    images: int

    @classmethod
    def of(
        cls, judge: Judge, test: SplitSource, threat: Threat, outcomes: Sequence[Outcome]
    ) -> "Survivors | None":
        """Sample the survivors of these attacks, if there are enough."""
        worst = worst_of(outcomes)
        standing = np.flatnonzero(worst.correct if worst.chance is None else worst.chance >= _SURE)
        if len(standing) < min(2, len(test)):  # not every model takes a batch of one
            return None
        sample = _taken(test, standing[_spread(len(standing), _SAMPLE)])
        return cls(judge, threat, sample, len(standing), len(test))

    def stronger_rivals(self, attacks: str) -> Iterator[str]:
        """Yield a sentence for each cheap attack that shows the figure to be too high."""
        for name, title in _BASELINES.items():
            fallen = len(self._fallen(self.sample, registry.create("attack", name)))
            if self._matters(fallen, self.sample):
                yield (
                    f"{title} is stronger than {attacks} on {fallen} of {len(self.sample)} images "
                    "that survived."
                )
        searched = _taken(self.sample, _spread(len(self.sample), _SEARCHED))
        queries = int(np.clip(_QUERIES_A_SURVIVOR * self.count // len(searched), *_QUERIES))
        if self._matters(fallen := self._fall_to_search_alone(searched, queries), searched):
            yield (
                f"A search without gradients, of {queries} queries, is stronger than {attacks} on "
                f"{fallen} of {len(searched)} images that survived."
            )

    def _fall_to_search_alone(self, source: SplitSource, queries: int) -> int:
        """Square climbs the margin. Where PGD on the margin does as well, nothing is masked."""
        fallen = self._fallen(source, registry.create("attack", "square", queries=queries))
        if not self._matters(len(fallen), source):
            return len(fallen)
        pgd = registry.create("attack", "pgd", steps=20, objective="cw")
        return len(fallen) - len(self._fallen(_taken(source, fallen), pgd))

    def _fallen(self, source: SplitSource, attack: Attack) -> NDArray[np.int64]:
        """Under batch statistics a survivor may be wrong in this sample, even unperturbed."""
        batch = next(source.in_order(BATCH_SIZE))
        points = self.judge.adversarial(source, attack, self.threat, "suspicion")
        before, after = (self.judge.verdict(batch, x).cpu().numpy() for x in (batch.images, points))
        if self.judge.is_random(source):
            return np.flatnonzero((before[:, CHANCE] >= _SURE) & (after[:, CHANCE] <= 1 - _SURE))
        return np.flatnonzero(after[:, WRONG] > before[:, WRONG])

    def _matters(self, fallen: int, among: SplitSource) -> bool:
        return fallen >= _FEWEST and fallen / len(among) * self.count > _MARGIN * self.images


def _spread(count: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _taken(source: SplitSource, positions: NDArray[np.int64]) -> SplitSource:
    return SplitSource(source.split.take(positions), source.device)
