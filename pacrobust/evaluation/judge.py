"""Per-example verdicts on clean, attacked and randomly perturbed images."""

import contextlib
import json
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from pacrobust.core.batch import Batch
from pacrobust.core.contract import checked_points
from pacrobust.core.interfaces import Attack
from pacrobust.core.memory import is_out_of_memory
from pacrobust.core.network import Network
from pacrobust.core.precision import true_float32
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.core.threat import Threat
from pacrobust.evaluation import shortcuts
from pacrobust.evaluation.cpu.batches import cache_sized
from pacrobust.evaluation.microbatches import MicroBatched
from pacrobust.results.attacks import attack_table
from pacrobust.results.outcomes import Flags, Outcome

log = logging.getLogger("pacrobust")

BATCH_SIZE = 256

_TRIAL_IMAGES = 4
_SMALLEST_PIECE = 4
_POOL_BYTES = 512 << 20
_MOST_POOLED = 4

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


class Judge:
    """Scores a private float32 copy of a network, in eval mode.

    Each batch draws from a stream of its own, so a pass that is resumed gives the same verdicts.
    """

    def __init__(
        self, network: Network, streams: Streams, tick: Callable[[], None] = lambda: None
    ) -> None:
        self.network = network.measuring_copy().requires_grad_(False)
        self.streams = streams
        self.tick = tick
        self._piece: int | None = None

    def clean(self, source: SplitSource) -> Outcome:
        """Score unperturbed images."""
        done = self._pass(source, lambda batch, _: self._verdict(batch, batch.images), ("clean",))
        return _outcome(source, done)

    def attacked(
        self,
        source: SplitSource,
        attack: Attack,
        threat: Threat,
        *key: str | int,
        partial: Partial | None = None,
    ) -> Outcome:
        """Score images under an attack. An image counts only if it is also correct when clean."""

        def verdict(batch: Batch, generator: torch.Generator) -> Tensor:
            points = self._points(attack, self.network, batch, threat, generator)
            return torch.maximum(self._verdict(batch, batch.images), self._verdict(batch, points))

        done = self._pass(source, verdict, ("attack", *key), partial)
        return _outcome(source, done, json.dumps(attack_table(attack)))

    def accuracy(
        self,
        source: SplitSource,
        attack: Attack,
        threat: Threat,
        *key: str | int,
        clean: Flags,
        partial: Partial | None = None,
    ) -> Outcome:
        """Score images as `attacked` does, with early stopping. The losses are NaN.

        `clean` says which images are correct unperturbed. The attack searches a faster copy of
        the network; the verdicts are the network's own. A network whose output depends on the
        batch or is random gets `attacked` itself.
        """
        if not self._is_batch_independent(source):
            return self.attacked(source, attack, threat, *key, partial=partial)
        with self.scoring("trial"):
            search = shortcuts.search_copy(self.network, _trial_images(source))
            held = shortcuts.bytes_per_image(self.network, _trial_images(source))
        correct = torch.tensor(clean, device=source.device)

        def verdict(batch: Batch, generator: torch.Generator) -> Tensor:
            wrong, part = ~correct[batch.indices], torch.full_like(batch.labels, -1)
            if len(rows := (~wrong).nonzero()[:, 0]):
                wrong[rows], part[rows] = self._misclassified(
                    attack, search, _taken(batch, rows), threat, generator
                )
            columns = [wrong.float(), batch.images.new_full(wrong.shape, torch.nan)]
            if attack.part_names:
                columns.append(part.masked_fill(~wrong, -1).float())
            return torch.stack(columns, 1)

        # A small network starts on several batches at once, so that the survivors still fill one.
        pooled = max(1, min(_MOST_POOLED, _POOL_BYTES // (BATCH_SIZE * held)))
        done = self._pass(source, verdict, ("attack", *key), partial, pooled * BATCH_SIZE)
        outcome = _outcome(source, done, json.dumps(attack_table(attack)))
        if attack.part_names:
            part = torch.cat(done.pieces)[:, 2].long().numpy()
            outcome = attrs.evolve(outcome, parts=json.dumps(attack.part_names), part=part)
        return attrs.evolve(outcome, loss=np.full_like(outcome.loss, np.nan))

    def survivals(
        self,
        source: SplitSource,
        noise: Attack,
        threat: Threat,
        draws: int,
        *key: str | int,
        partial: Partial | None = None,
    ) -> NDArray[np.int64]:
        """Count, for each image, the draws of noise that leave it correctly classified."""

        def verdict(batch: Batch, generator: torch.Generator) -> Tensor:
            points = (
                self._points(noise, self.network, batch, threat, generator) for _ in range(draws)
            )
            return torch.stack([1 - self._verdict(batch, each)[:, 0] for each in points]).sum(0)

        done = self._pass(source, verdict, ("pr", *key), partial)
        return torch.cat(done.pieces).long().numpy()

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
            if not self._is_batch_independent(source):
                raise refusal
            log.warning("Out of memory. Evaluation goes on with %d images at a time.", piece)
            self._piece = piece

    def pieces(self, model: nn.Module) -> nn.Module:
        """Return the model, micro-batched if memory has run out."""
        return model if self._piece is None else MicroBatched(model, self._piece)

    def _pass(
        self,
        source: SplitSource,
        verdict: Callable[[Batch, torch.Generator], Tensor],
        key: tuple[str | int, ...],
        partial: Partial | None = None,
        size: int = BATCH_SIZE,
    ) -> Partial:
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

    def _is_batch_independent(self, source: SplitSource) -> bool:
        with self.scoring("trial"):
            return shortcuts.is_batch_independent(self.network, _trial_images(source))

    def _misclassified(
        self,
        attack: Attack,
        search: nn.Module,
        batch: Batch,
        threat: Threat,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """Return which images the attack breaks, and which of its parts found each point."""
        images, labels = batch.images.clone(), batch.labels.clone()
        points, part = attack.perturb_in_parts(
            self.pieces(search), images, labels, threat, generator=generator, stop_early=True
        )
        search.eval()
        points = checked_points(attack, points, batch.images, threat)
        logits = self._logits(points)
        wrong = _wrong(logits, batch.labels)
        # The search may have stopped where only its own rounding made the answer wrong.
        first, second = logits.topk(2).values.unbind(1)
        tied = ~wrong & (first - second <= 2 * shortcuts.ROUNDING * logits.abs().amax(1))
        if len(rows := tied.nonzero()[:, 0]):
            points = self._points(attack, search, _taken(batch, rows), threat, generator)
            wrong[rows] = _wrong(self._logits(points), batch.labels[rows])
        return wrong, part

    def _points(
        self,
        attack: Attack,
        model: nn.Module,
        batch: Batch,
        threat: Threat,
        generator: torch.Generator,
    ) -> Tensor:
        images, labels = batch.images.clone(), batch.labels.clone()
        points = attack.perturb(
            self.pieces(model), images, labels, threat, generator=generator, stop_early=False
        )
        model.eval()
        return checked_points(attack, points, batch.images, threat)

    @torch.no_grad()
    def _logits(self, points: Tensor) -> Tensor:
        model = self.pieces(self.network)
        return torch.cat([shortcuts.never_alone(model, each) for each in cache_sized(points)])

    def _verdict(self, batch: Batch, points: Tensor) -> Tensor:
        """Return a row of (wrong, loss) for each point."""
        with torch.no_grad():
            logits = self.pieces(self.network)(points)
        loss = F.cross_entropy(logits, batch.labels, reduction="none").float()
        wrong = _wrong(logits, batch.labels)
        return torch.stack([wrong.float(), loss.nan_to_num(torch.inf, torch.inf)], dim=1)


def _wrong(logits: Tensor, labels: Tensor) -> Tensor:
    """Logits that are not finite are wrong."""
    return (logits.argmax(1) != labels) | ~torch.isfinite(logits).all(1)


def _taken(batch: Batch, rows: Tensor) -> Batch:
    return Batch(images=batch.images[rows], labels=batch.labels[rows], indices=batch.indices[rows])


def _trial_images(source: SplitSource) -> Tensor:
    return source.at(torch.arange(_TRIAL_IMAGES) * len(source) // _TRIAL_IMAGES).images


def _outcome(source: SplitSource, done: Partial, attack: str = "") -> Outcome:
    wrong, loss = torch.cat(done.pieces).numpy().T[:2]
    labels = source.split.read_labels()
    return Outcome(
        labels=labels, correct=wrong == 0, loss=loss.copy(), attack=attack, seconds=done.seconds
    )
