"""Passes of a network over a source: seeded by batch, resumable, and within memory."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import attrs
import torch
from torch import Tensor, nn

from pacrobust.core.batch import Batch
from pacrobust.core.memory import is_out_of_memory
from pacrobust.core.network import Network
from pacrobust.core.precision import true_float32
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.evaluation import randomness, shortcuts
from pacrobust.evaluation.microbatches import MicroBatched

log = logging.getLogger("pacrobust")

BATCH_SIZE = 256

_TRIAL_IMAGES = 4
_SMALLEST_PIECE = 4

T = TypeVar("T")


@attrs.define(eq=False)
class Partial:
    """The verdicts of a pass so far, from which it can go on.

    Attributes:
        pieces: For each batch done, a tensor with a row for each of its images.
        seconds: The time spent on them.
    """

    pieces: list[Tensor] = attrs.Factory(list)
    seconds: float = 0.0


class Passes:
    """Runs a private float32 copy of a network, in eval mode.

    Each batch draws from a stream of its own, so a pass that is resumed gives the same verdicts.
    """

    def __init__(
        self, network: Network, streams: Streams, tick: Callable[[], None] = lambda: None
    ) -> None:
        self.network = network.measuring_copy().requires_grad_(False)
        self.streams = streams
        self.tick = tick
        self._piece: int | None = None
        self._random: bool | None = None

    def each_batch(
        self,
        source: SplitSource,
        verdict: Callable[[Batch, torch.Generator], Tensor],
        key: tuple[str | int, ...],
        partial: Partial | None = None,
        size: int = BATCH_SIZE,
    ) -> Partial:
        """Add `verdict`'s rows for each batch that `partial` lacks. It ticks once a BATCH_SIZE."""

        def judged(batch: Batch, first: int) -> Tensor:
            with self.scoring("global", *key, first):
                return verdict(batch, self.streams.on_device("evaluation", *key, first)).cpu()

        partial = partial or Partial()
        start = sum(map(len, partial.pieces))
        for batch in source.in_order(size, start):
            started = time.perf_counter()
            partial.pieces.append(self.within_memory(source, judged, batch, start))
            partial.seconds += time.perf_counter() - started
            start += len(batch)
            for _ in range(0, len(batch), BATCH_SIZE):
                self.tick()
        return partial

    @contextlib.contextmanager
    def scoring(self, *key: str | int) -> Iterator[None]:
        """Set the modes that every pass of an evaluation runs in."""
        with (
            torch.enable_grad(),
            true_float32(self.network.device),
            self.streams.as_global("evaluation", *key),
        ):
            yield

    def within_memory(self, source: SplitSource, work: Callable[..., T], *arguments: object) -> T:
        """Do repeatable work on a source. When out of memory, retry with halved micro-batches."""
        while True:
            try:
                return work(*arguments)
            except RuntimeError as error:
                piece = (self._piece or BATCH_SIZE) // 2
                if not is_out_of_memory(error) or piece < _SMALLEST_PIECE:
                    raise
                refusal = error.with_traceback(None)  # its frames hold the activations
            if not self.is_batch_independent(source):
                raise refusal
            log.warning("Out of memory. Evaluation goes on with %d images at a time.", piece)
            self._piece = piece

    def pieces(self, model: nn.Module) -> nn.Module:
        """Return the model, micro-batched if memory has run out."""
        return model if self._piece is None else MicroBatched(model, self._piece)

    def rows_that_fit(self, batch: Batch) -> tuple[Tensor, ...]:
        """Return a batch's rows as one piece, or as several if memory has run out."""
        rows = torch.arange(len(batch), device=batch.labels.device)
        return tuple(rows.split(self._piece or len(batch)))

    def is_random(self, source: SplitSource) -> bool:
        """Say whether the network answers differently on the same input. The first answer holds."""
        if self._random is None:
            with self.scoring("randomness"):
                self._random = randomness.is_random(self.network, source)
        return self._random

    def is_batch_independent(self, source: SplitSource) -> bool:
        """Say whether an image's logits are deterministic, whatever else is in its batch."""
        if self.is_random(source):
            return False
        with self.scoring("trial"):
            return shortcuts.is_batch_independent(self.network, trial_images(source))


def trial_images(source: SplitSource) -> Tensor:
    """Return a few images from all over a source."""
    return source.at(torch.arange(_TRIAL_IMAGES) * len(source) // _TRIAL_IMAGES).images
