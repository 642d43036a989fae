"""Per-example verdicts on clean, attacked and randomly perturbed images."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from pacrobust.config.describe import to_table
from pacrobust.core.batch import Batch
from pacrobust.core.contract import checked_points
from pacrobust.core.device import true_float32
from pacrobust.core.interfaces import Attack
from pacrobust.core.network import Network
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.core.threat import Threat
from pacrobust.results.outcomes import Outcome

BATCH_SIZE = 256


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
            points = self._points(attack, batch, threat, generator)
            return torch.maximum(self._verdict(batch, batch.images), self._verdict(batch, points))

        done = self._pass(source, verdict, ("attack", *key), partial)
        return _outcome(source, done, json.dumps(to_table(attack)))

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
            points = (self._points(noise, batch, threat, generator) for _ in range(draws))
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

    def _pass(
        self,
        source: SplitSource,
        verdict: Callable[[Batch, torch.Generator], Tensor],
        key: tuple[str | int, ...],
        partial: Partial | None = None,
    ) -> Partial:
        partial = partial or Partial()
        start = sum(map(len, partial.pieces))
        for batch in source.in_order(BATCH_SIZE, start):
            started = time.perf_counter()
            with self.scoring("global", *key, start):
                piece = verdict(batch, self.streams.on_device("evaluation", *key, start)).cpu()
            partial.pieces.append(piece)
            partial.seconds += time.perf_counter() - started
            start += len(batch)
            self.tick()
        return partial

    def _points(
        self, attack: Attack, batch: Batch, threat: Threat, generator: torch.Generator
    ) -> Tensor:
        images, labels = batch.images.clone(), batch.labels.clone()
        points = attack.perturb(self.network, images, labels, threat, generator=generator)
        self.network.eval()
        return checked_points(attack, points, batch.images, threat)

    @torch.no_grad()
    def _verdict(self, batch: Batch, points: Tensor) -> Tensor:
        """Return a row of (wrong, loss) for each point. Logits that are not finite are wrong."""
        logits = self.network(points)
        wrong = (logits.argmax(1) != batch.labels) | ~torch.isfinite(logits).all(1)
        loss = F.cross_entropy(logits, batch.labels, reduction="none")
        return torch.stack([wrong.float(), loss.float().nan_to_num(torch.inf, torch.inf)], dim=1)


def _outcome(source: SplitSource, done: Partial, attack: str = "") -> Outcome:
    wrong, loss = torch.cat(done.pieces).numpy().T
    labels = source.split.read_labels()
    return Outcome(
        labels=labels, correct=wrong == 0, loss=loss.copy(), attack=attack, seconds=done.seconds
    )
