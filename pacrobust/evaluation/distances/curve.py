"""From a score to its curve: the pass over the images, and the checks of what it found."""

import attrs
import numpy as np
import torch
from torch import Tensor

from pacrobust.config.norms import norm_symbol
from pacrobust.core.batch import Batch
from pacrobust.core.norms import NORMS
from pacrobust.core.source import SplitSource
from pacrobust.errors import InputError
from pacrobust.evaluation import shortcuts
from pacrobust.evaluation.distances.nearest import Nearest
from pacrobust.evaluation.distances.plan import search
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.passes import Partial, trial_images
from pacrobust.results.curve import Curve
from pacrobust.results.outcomes import Flags
from pacrobust.results.score import Score

_ANCHORS = 30
_DOUBTFUL = 0.05  # the share of the correct images on which gradients may fail without a warning
_MISSED = 1.5  # a distance this many times a radius at which an attack succeeded is a failure


def find_curve(
    judge: Judge, source: SplitSource, score: Score, *, partial: Partial | None = None
) -> Curve:
    """Find the distances in the score's norm. None exceeds a radius at which its attacks succeeded.

    If the gradients fail on many images, the curve has a warning.
    """
    require_fixed_answers(judge, source)
    with judge.scoring("trial"):
        fast = shortcuts.search_copy(judge.network, trial_images(source))
    correct, anchors = torch.tensor(score.clean.correct, device=source.device), _anchors(source)

    def verdict(batch: Batch, generator: torch.Generator) -> Tensor:
        found = batch.images.new_zeros(len(batch), 2)
        if len(rows := correct[batch.indices].nonzero()[:, 0]):
            nearest = Nearest(
                network=judge.pieces(judge.network),
                fast=judge.pieces(fast),
                norm=NORMS[score.norm],  # type: ignore[index]
                images=batch.images[rows],
                labels=batch.labels[rows],
            )
            failed = search(nearest, score.radius, anchors, generator)
            found[rows] = torch.stack([nearest.distances, failed.float()], 1)
        return found

    done = judge.each_batch(source, verdict, ("curve", score.norm), partial)
    distances, flags = torch.cat(done.pieces).numpy().T
    curve, failed = Curve(norm=score.norm, distances=distances.copy()), flags > 0
    for each in score.by_threat.values():
        if each.norm == score.norm and each.attacks:
            failed |= ~each.robust & (distances > _MISSED * each.radius)
            curve = curve.capped(each.radius, ~each.robust)
    return attrs.evolve(curve, seconds=done.seconds, warning=_warning(score, failed))


def require_fixed_answers(judge: Judge, source: SplitSource) -> None:
    """Refuse a model for which "misclassified" is no property of a point."""
    if not judge.is_batch_independent(source):
        cause = "is random" if judge.is_random(source) else "depends on the rest of its batch"
        raise InputError(
            f"The model's answer {cause}, so an image has no smallest adversarial distance. Turn "
            "`curve` off, and list several radii in `threats` instead."
        )


def _anchors(source: SplitSource) -> Tensor:
    """Return a black image, a white one and some from all over the source."""
    count = min(_ANCHORS, len(source))
    images = source.at(torch.arange(count) * len(source) // count).images
    return torch.cat([images, torch.zeros_like(images[:1]), torch.ones_like(images[:1])])


def _warning(score: Score, failed: Flags) -> str | None:
    count, size = np.count_nonzero(failed), np.count_nonzero(score.clean.correct)
    if count <= _DOUBTFUL * size:
        return None
    return (
        f"The {norm_symbol(score.norm)} curve is probably too high: gradients did not lead to the "
        f"nearest error for {count} of {size} correctly classified images, as under gradient "
        "masking. Do not quote it or its distances. Score each radius that matters as one of "
        "`threats`."
    )
