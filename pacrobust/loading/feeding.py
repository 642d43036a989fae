"""Training batches from a user's own examples."""

from collections.abc import Iterator

import attrs
import torch

from pacrobust.config.settings import TrainSettings
from pacrobust.core.augment import Augmenter
from pacrobust.core.batch import Batch
from pacrobust.core.data import Spec, Split
from pacrobust.core.feed import Feed
from pacrobust.core.interfaces import Dataset, Method
from pacrobust.core.modes import norm_layers
from pacrobust.core.source import Source, SplitSource
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError
from pacrobust.loading.module import Adopted

_NO_POOLS = (
    "This method draws on a pool, which only a suite can provide. Put the pool's images into the "
    "data, and name the base method."
)


def feed_of(
    adopted: Adopted, split: Split, method: Method, train: TrainSettings, seed: int
) -> Feed:
    """Return the batches that a method would train on."""
    device = adopted.network.device
    lone = len(split) % train.batch_size == 1 < len(split) and norm_layers(adopted.network)
    source = (_WithoutLoneImage if lone else SplitSource)(split, device, resident=False)
    streams = Streams(seed, device)
    with streams.as_global("prepare"):
        prepared = method.prepare(source, _Setup(adopted.spec, device))
    augmenter = Augmenter(train.augment or (), adopted.spec.classes, train.label_smoothing)
    return Feed(prepared, train.batch_size, streams, augmenter, len(split))


class _WithoutLoneImage(SplitSource):
    """Leaves out a last batch of one image, which batch norm cannot take."""

    def epoch(self, batch_size: int, generator: torch.Generator) -> Iterator[Batch]:
        return (batch for batch in super().epoch(batch_size, generator) if len(batch) > 1)

    def steps(self, batch_size: int) -> int:
        return len(self) // batch_size


@attrs.frozen
class _Setup:
    spec: Spec
    device: torch.device

    def split(self, name: str, dataset: Dataset | None = None) -> Split:
        raise InputError(_NO_POOLS)

    def label(self, split: Split, teacher: Method) -> Split:
        raise InputError(_NO_POOLS)

    def source(self, split: Split) -> Source:
        return SplitSource(split, self.device, resident=False)
