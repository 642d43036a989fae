"""Verdicts on distorted images: on each image's worst candidate, where there are several."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from pacrobust.core.batch import Batch
from pacrobust.core.corruption import Corruption, Distortion
from pacrobust.core.distorting import candidates
from pacrobust.core.source import SplitSource
from pacrobust.evaluation import shortcuts, verdicts
from pacrobust.evaluation.passes import Partial, Passes
from pacrobust.results.outcomes import Flags

_DRAWS = 8  # of a random network, to choose among candidates


def survivors(
    passes: Passes,
    source: SplitSource,
    corruption: Corruption,
    distortion: Distortion,
    partial: Partial,
) -> Flags:
    """Return which images stay correct under a distortion, going on from `partial`."""
    is_random, independent = passes.is_random(source), passes.is_batch_independent(source)

    def verdict(batch: Batch, _generator: torch.Generator) -> Tensor:
        offered = candidates(corruption, distortion, batch.images, int(batch.indices[0]))
        if is_random:
            # The worst of many noisy verdicts is biased, so a fresh draw judges the choice.
            points = _least_likely(passes, offered, batch)
            return verdicts.drawn(passes, batch, points)[:, verdicts.WRONG] == 0
        return _survive_all(passes, offered, batch.labels, independent=independent)

    key = ("corruption", distortion.name, distortion.severity)
    passes.each_batch(source, verdict, key, partial)
    partial.pieces[:] = [torch.cat(partial.pieces)]  # one tensor is quicker to checkpoint
    return partial.pieces[0].numpy()


@torch.no_grad()
def _survive_all(
    passes: Passes, offered: Iterator[Tensor], labels: Tensor, *, independent: bool
) -> Tensor:
    """An image that has fallen leaves the batch, unless the others' logits would feel that."""
    model, alive = passes.pieces(passes.network), torch.ones_like(labels, dtype=torch.bool)
    for points in offered:
        if not len(rows := alive.nonzero()[:, 0]):
            break
        if independent:
            logits = shortcuts.logits_in_pieces(model, points[rows])
            alive[rows] = ~verdicts.is_wrong(logits, labels[rows])
        else:
            alive &= ~verdicts.is_wrong(model(points), labels)
    return alive


def _least_likely(passes: Passes, offered: Iterator[Tensor], batch: Batch) -> Tensor:
    """Return each image's candidate with the most errors, all under the same random numbers."""

    def errors(points: Tensor) -> Tensor:
        with passes.scoring("candidate", int(batch.indices[0])):
            draws = [verdicts.single(passes.network, points, batch.labels) for _ in range(_DRAWS)]
        total = torch.stack(draws).sum(0)
        tie_break = 1 - 1 / (1 + total[:, verdicts.LOSS] / _DRAWS)  # worth at most one error
        return total[:, verdicts.WRONG] + tie_break

    chosen = next(offered).clone()  # a corruption may reuse its tensor
    if (second := next(offered, None)) is None:
        return chosen
    most = errors(chosen)
    for points in itertools.chain([second], offered):
        found = errors(points)
        chosen = torch.where((found > most).view(-1, 1, 1, 1), points, chosen)
        most = torch.maximum(most, found)
    return chosen
