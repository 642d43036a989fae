"""Augmented batches of the training size, for the trainer and the probes alike."""

import itertools
from collections.abc import Iterator

import attrs

from pacrobust.core.augment import Augmenter
from pacrobust.core.batch import Batch
from pacrobust.core.source import Source
from pacrobust.core.streams import Streams


@attrs.frozen
class Feed:
    """A source with its augmentation. Each `key` names an independent stream of batches.

    Attributes:
        examples: The size of the training set. A pool that a method mixes in does not count.
        classes: The number of classes.
    """

    source: Source
    batch_size: int
    streams: Streams
    augmenter: Augmenter = Augmenter()
    examples: int = attrs.Factory(lambda self: len(self.source), takes_self=True)
    classes: int = attrs.Factory(lambda self: max(2, self.augmenter.classes), takes_self=True)

    @property
    def steps(self) -> int:
        """The number of batches in an epoch."""
        return self.source.steps(self.batch_size)

    def epoch(self, *key: str | int) -> Iterator[Batch]:
        """Yield one shuffled epoch."""
        generator = self.streams.on_device("augmentation", *key)
        for batch in self.source.epoch(self.batch_size, self.streams.on_host("order", *key)):
            yield self.augmenter(batch, generator)

    def reshuffled(self, *key: str | int) -> Iterator[Batch]:
        """Yield one shuffled epoch after another, without end."""
        for epoch in itertools.count():
            yield from self.epoch(*key, epoch)

    def independent(self, *key: str | int) -> Iterator[Batch]:
        """Yield batches drawn with replacement, without end."""
        order = self.streams.on_host("order", *key)
        generator = self.streams.on_device("augmentation", *key)
        while True:
            yield self.augmenter(self.source.draw(self.batch_size, order), generator)
