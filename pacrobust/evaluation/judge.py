"""Per-example verdicts on clean, attacked and randomly perturbed images."""

import json
from collections.abc import Iterator

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pacrobust import registry
from pacrobust.config.describe import walk
from pacrobust.core.batch import Batch
from pacrobust.core.interfaces import Attack
from pacrobust.core.source import SplitSource
from pacrobust.core.threat import Threat
from pacrobust.evaluation import shortcuts, verdicts
from pacrobust.evaluation.passes import BATCH_SIZE, Partial, Passes, trial_images
from pacrobust.evaluation.search import Search, taken
from pacrobust.evaluation.verdicts import CHANCE, LOSS, WRONG
from pacrobust.results.attacks import attack_table
from pacrobust.results.outcomes import Flags, Outcome

AVERAGING = "eot"
"""The wrapper that attacks on a random network are given."""

_POOL_BYTES = 512 << 20
_MOST_POOLED = 4


class Judge(Passes):
    """Scores a network. A random one is attacked through its mean, and scored on fresh draws."""

    def clean(self, source: SplitSource) -> Outcome:
        """Score unperturbed images."""
        self.is_random(source)
        done = self.each_batch(source, lambda b, _: self.verdict(b, b.images), ("clean",))
        return self._outcome(source, done)

    def attacked(
        self,
        source: SplitSource,
        attack: Attack,
        threat: Threat,
        *key: str | int,
        partial: Partial | None = None,
    ) -> Outcome:
        """Score each image at the worse of two points: the attack's, and the image itself."""
        search = Search(self, self.network, self.adapted(source, attack), threat)

        def verdict(batch: Batch, generator: torch.Generator) -> Tensor:
            points, part = search.points(batch, generator)
            clean = self.verdict(batch, batch.images)
            rows = verdicts.worse(clean, self.verdict(batch, points))
            return _with_parts(rows, attack, part, rows[:, WRONG] > clean[:, WRONG])

        if partial and self.is_random(source):
            # An earlier release's verdicts came from single draws, and have no chance.
            partial.pieces[:] = [each for each in partial.pieces if each.shape[1] > CHANCE]
        done = self.each_batch(source, verdict, ("attack", *key), partial)
        return self._outcome(source, done, attack)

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
        if not self.is_batch_independent(source):
            return self.attacked(source, attack, threat, *key, partial=partial)
        with self.scoring("trial"):
            search = Search(self, self._search_copy(source, attack), attack, threat)
            held = shortcuts.bytes_per_image(self.network, trial_images(source))
        correct = torch.tensor(clean, device=source.device)

        def verdict(batch: Batch, generator: torch.Generator) -> Tensor:
            wrong, part = ~correct[batch.indices], torch.full_like(batch.labels, -1)
            if len(rows := (~wrong).nonzero()[:, 0]):
                wrong[rows], part[rows] = search.broken(taken(batch, rows), generator)
            columns = [wrong.float(), batch.images.new_full(wrong.shape, torch.nan)]
            return _with_parts(torch.stack(columns, 1), attack, part, wrong)

        # A small network starts on several batches at once, so that the survivors still fill one.
        pooled = max(1, min(_MOST_POOLED, _POOL_BYTES // (BATCH_SIZE * held)))
        done = self.each_batch(source, verdict, ("attack", *key), partial, pooled * BATCH_SIZE)
        outcome = self._outcome(source, done, attack)
        return attrs.evolve(outcome, loss=np.full_like(outcome.loss, np.nan))

    def adversarial(
        self, source: SplitSource, attack: Attack, threat: Threat, *key: str | int
    ) -> Tensor:
        """Return the attack's checked points for a small source, on its device. It never ticks."""
        search = Search(self, self.network, self.adapted(source, attack), threat)

        def found(batch: Batch, number: int) -> Tensor:
            with self.scoring("global", "adversarial", *key, number):
                generator = self.streams.on_device("evaluation", "adversarial", *key, number)
                return search.points(batch, generator)[0]

        batches = enumerate(source.in_order(BATCH_SIZE))
        return torch.cat([self.within_memory(source, found, each, n) for n, each in batches])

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
        search = Search(self, self.network, noise, threat)

        def verdict(batch: Batch, generator: torch.Generator) -> Tensor:
            points = (search.points(batch, generator)[0] for _ in range(draws))
            rows = (verdicts.single(self.pieces(self.network), x, batch.labels) for x in points)
            return torch.stack([1 - each[:, WRONG] for each in rows]).sum(0)

        done = self.each_batch(source, verdict, ("pr", *key), partial)
        return torch.cat(done.pieces).long().numpy()

    def adapted(self, source: SplitSource, attack: Attack) -> Attack:
        """Return the attack, wrapped in `eot` if the network is random and it does not average."""
        if self.is_random(source) and not any(each.averages_draws for each in _nested(attack)):
            attack = registry.create("attack", AVERAGING, base=attack)
        return attack

    def verdict(self, batch: Batch, points: Tensor) -> Tensor:
        """Return a row of `verdicts`' columns for each point, once `is_random` has been asked."""
        if self._random:
            return verdicts.drawn(self, batch, points)
        return verdicts.single(self.pieces(self.network), points, batch.labels)

    def _search_copy(self, source: SplitSource, attack: Attack) -> nn.Module:
        if any(each.needs_layers for each in _nested(attack)):
            return shortcuts.padded(self.network)
        return shortcuts.search_copy(self.network, trial_images(source))

    def _outcome(self, source: SplitSource, done: Partial, attack: Attack | None = None) -> Outcome:
        columns = torch.cat(done.pieces).numpy().T
        parts = attack.part_names if attack else ()
        return Outcome(
            labels=source.split.read_labels(),
            correct=columns[WRONG] == 0,
            loss=columns[LOSS].copy(),
            attack=json.dumps(attack_table(attack)) if attack else "",
            seconds=done.seconds,
            parts=json.dumps(parts) if parts else None,
            part=columns[-1].astype(np.int64) if parts else None,
            chance=columns[CHANCE].copy() if self._random else None,
        )


def _nested(attack: Attack) -> Iterator[Attack]:
    return (each for _, each in walk(attack) if isinstance(each, Attack))


def _with_parts(rows: Tensor, attack: Attack, part: Tensor, broken: Tensor) -> Tensor:
    """Add an ensemble's last column: the part that broke each image, or −1."""
    if not attack.part_names:
        return rows
    return torch.cat([rows, part.masked_fill(~broken, -1).float()[:, None]], 1)
