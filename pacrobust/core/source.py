"""Where batches come from."""

import abc
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from pacrobust.core.batch import Batch
from pacrobust.core.data import Split
from pacrobust.core.device import fits, send


class Source(abc.ABC):
    """Batches before augmentation. The generators that it is given are on the CPU."""

    @abc.abstractmethod
    def __len__(self) -> int:
        """Return the number of examples; a batch's `indices` lie below it."""

    @abc.abstractmethod
    def epoch(self, batch_size: int, generator: torch.Generator) -> Iterator[Batch]:
        """Yield one epoch's batches."""

    @abc.abstractmethod
    def draw(self, batch_size: int, generator: torch.Generator) -> Batch:
        """Return one batch drawn with replacement."""

    def steps(self, batch_size: int) -> int:
        """Return how many batches `epoch` yields."""
        return math.ceil(len(self) / batch_size)


class SplitSource(Source):
    """A labelled split, kept on an accelerator if it fits, and otherwise read from its storage.

    On a CPU a resident copy would only hold the images a second time.
    """

    def __init__(self, split: Split, device: torch.device, *, resident: bool | None = None) -> None:
        if resident is None:
            size = len(split) * math.prod(split.shape) * split.images.itemsize
            resident = device.type != "cpu" and fits(size, device)
        self.split = split
        self.device = device
        self.labels = torch.from_numpy(split.read_labels()).to(device)
        self._images = torch.from_numpy(split.read_images()).to(device) if resident else None

    def __len__(self) -> int:
        return len(self.split)

    def epoch(self, batch_size: int, generator: torch.Generator) -> Iterator[Batch]:
        return map(self.at, torch.randperm(len(self), generator=generator).split(batch_size))

    def draw(self, batch_size: int, generator: torch.Generator) -> Batch:
        return self.at(torch.randint(len(self), (batch_size,), generator=generator))

    def in_order(self, batch_size: int, start: int = 0) -> Iterator[Batch]:
        """Yield the examples from `start` on, unshuffled."""
        for first in range(start, len(self), batch_size):
            yield self.at(torch.arange(first, min(first + batch_size, len(self))))

    def at(self, positions: Tensor) -> Batch:
        """Return the examples at these positions, which are given on the CPU."""
        indices = send(positions, self.device)
        if self._images is None:
            images = send(torch.from_numpy(self.split.read_images(positions.numpy())), self.device)
        else:
            images = self._images[indices]
        return Batch(images=to_unit_range(images), labels=self.labels[indices], indices=indices)


def to_unit_range(images: Tensor) -> Tensor:
    """Return stored images as floats in [0, 1]."""
    return images.float().div_(255) if images.dtype == torch.uint8 else images
