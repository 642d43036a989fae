"""Running a verifier: on the images that are still open, and on broken ones as an audit."""

import math
from collections.abc import Callable

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pacrobust.config.describe import name_of
from pacrobust.core.batch import Batch
from pacrobust.core.source import SplitSource
from pacrobust.core.threat import Threat
from pacrobust.core.verifier import Proof, Verifier
from pacrobust.errors import InputError
from pacrobust.evaluation import shortcuts
from pacrobust.evaluation.passes import BATCH_SIZE, Partial, Passes, trial_images
from pacrobust.evaluation.proofs import name_images, take_proof, unsound
from pacrobust.evaluation.search import taken
from pacrobust.evaluation.verdicts import is_wrong
from pacrobust.results.outcomes import Counts, Flags, Outcome
from pacrobust.results.score import describe_threat

_PASSES_A_BATCH = 100_000
_FEWEST_AUDITED, _MOST_AUDITED = 4, 64


def batch_size(verifier: Verifier) -> int:
    """Return how many images a verifier gets at once: few if it is slow, so that work is saved."""
    return max(1, min(BATCH_SIZE, int(_PASSES_A_BATCH // max(1, verifier.cost))))


def audit_size(verifier: Verifier) -> int:
    """Return how many broken images a verifier is audited on, if there are as many."""
    return max(_FEWEST_AUDITED, min(_MOST_AUDITED, batch_size(verifier)))


def count_batches(verifier: Verifier, *sizes: int) -> int:
    """Return how many ticks passes over so many images take."""
    return sum(math.ceil(size / batch_size(verifier)) for size in sizes)


def audit_sample(
    verifier: Verifier, clean: Outcome, broken: Flags, first: Flags | None = None
) -> Flags:
    """Choose the broken images that a faulty proof would most likely pass.

    After those marked `first` come the ones that are correct when clean, by the least loss.
    """
    keys = [clean.loss, ~clean.correct, *([] if first is None else [~first])]
    order = np.lexsort(keys)
    chosen = np.zeros_like(broken)
    chosen[order[broken[order]][: audit_size(verifier)]] = True
    return chosen


def require_verifiable(passes: Passes, source: SplitSource, verifier: Verifier) -> None:
    """Refuse a model that this verifier has no proof for."""
    name = name_of(verifier)
    if not (verifier.is_smoothing or passes.is_batch_independent(source)):
        cause = "is random" if passes.is_random(source) else "depends on the rest of its batch"
        raise InputError(
            f"The model's answer {cause}, so the verifier '{name}' has no fixed function to prove "
            "anything of. Leave it out; only smoothing takes such a model."
        )
    try:
        with passes.scoring("trial"):
            verifier.check_model(passes.network, trial_images(source))
    except InputError as error:
        raise InputError(f"The verifier '{name}' refuses the model. {error}") from error


@attrs.frozen(eq=False)
class Prover:
    """A verifier at work on the network of `passes`, which is never a folded copy.

    Attributes:
        key: Names the random streams.
    """

    passes: Passes
    source: SplitSource
    verifier: Verifier
    threat: Threat
    key: tuple[str | int, ...]

    def settle(self, chosen: Flags, partial: Partial | None = None) -> tuple[Flags, Flags]:
        """Return which images it verified, and which it falsified, among the chosen ones."""
        return self._settle(chosen, "proof", partial)

    def audit(self, broken: Flags, split: str) -> None:
        """Raise the error of an unsound verifier if it verifies any of these images."""
        self.refuse(self._settle(broken, "audit", None)[0], split)

    def refuse(self, disproved: Flags, split: str) -> None:
        """Raise that error if any image is marked as both verified and broken."""
        if count := int(disproved.sum()):
            threat = describe_threat(self.threat.norm, self.threat.radius)
            raise unsound(self.verifier, count, name_images(disproved, split, threat))

    def smooth(self, partial: Partial) -> tuple[Counts, NDArray[np.float32]]:
        """Return the smoothed classifier's class and radius for every image."""

        def rows(proof: Proof, _batch: Batch) -> Tensor:
            assert proof.predictions is not None
            assert proof.radii is not None
            return torch.stack([proof.predictions.cpu().double(), proof.radii.cpu().double()], 1)

        predictions, exact = self._pass(self.source, rows, "smoothing", partial).T
        radii = exact.astype(np.float32)
        below = np.nextafter(radii, np.float32(0))  # storing must not round a radius up
        return predictions.astype(np.int64), np.where(radii > exact, below, radii)

    def _settle(self, chosen: Flags, job: str, partial: Partial | None) -> tuple[Flags, Flags]:
        found = np.zeros((len(chosen), 2), bool)
        if chosen.any():
            split = self.source.split.take(np.flatnonzero(chosen))
            source = SplitSource(split, self.source.device, resident=False)
            found[chosen] = self._pass(source, self._verdicts, job, partial or Partial())
        return found[:, 0].copy(), found[:, 1].copy()

    def _verdicts(self, proof: Proof, batch: Batch) -> Tensor:
        """A counterexample counts only if the network itself errs there."""
        falsified = torch.zeros_like(proof.verified)
        if proof.counterexamples is not None:
            logits = shortcuts.logits_in_pieces(self.passes.network, proof.counterexamples)
            moved = (proof.counterexamples != batch.images).flatten(1).any(1)
            falsified = moved & is_wrong(logits, batch.labels)
        return torch.stack([proof.verified, falsified], 1)

    def _pass(
        self,
        source: SplitSource,
        rows: Callable[[Proof, Batch], Tensor],
        job: str,
        partial: Partial,
    ) -> NDArray[np.generic]:
        def verdict(batch: Batch, generator: torch.Generator) -> Tensor:
            if len(partial.pieces) > 1:  # one tensor is quicker to checkpoint
                partial.pieces[:] = [torch.cat(partial.pieces)]
            pieces = [taken(batch, each) for each in self.passes.rows_that_fit(batch)]
            return torch.cat([rows(self._proof(each, generator), each) for each in pieces])

        self.passes.each_batch(
            source, verdict, (job, *self.key), partial, batch_size(self.verifier)
        )
        return torch.cat(partial.pieces).numpy()

    def _proof(self, batch: Batch, generator: torch.Generator) -> Proof:
        network, images, labels = self.passes.network, batch.images, batch.labels
        return take_proof(self.verifier, network, images, labels, self.threat, generator)
