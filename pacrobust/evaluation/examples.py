"""Choosing a few images that the final attacks broke, and finding their points again."""

import json
import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from pacrobust.core.interfaces import Attack
from pacrobust.core.source import SplitSource
from pacrobust.core.threat import Threat
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.search import Search
from pacrobust.results.attacks import attack_table
from pacrobust.results.examples import LEVELS, AdversarialExamples
from pacrobust.results.outcomes import Counts, Flags
from pacrobust.results.score import Score

_LONGEST_SIDE = 112
_SHORT_STEPS = 50
_SPARE = 2  # an attack with a random start may not break an image twice


@attrs.frozen(eq=False)
class _Broken:
    """One image with its adversarial point, and the probabilities at both."""

    image: Tensor
    point: Tensor
    before: Tensor
    after: Tensor


def pick_examples(
    judge: Judge,
    source: SplitSource,
    threat: Threat,
    attacks: Sequence[Attack],
    score: Score,
    count: int,
) -> AdversarialExamples | None:
    """Return up to `count` images that these attacks broke, or `None` if there are none.

    Verdicts keep no points, so each attack in turn meets a few of the images that it broke.
    """
    labels, found = score.clean.labels, dict[int, _Broken]()
    outcomes = {outcome.attack: outcome for outcome in score.attacks.values()}
    for number, attack in enumerate(attacks):
        outcome = outcomes.get(json.dumps(attack_table(attack)))
        if outcome is None or len(found) >= count:
            continue
        broken = score.clean.correct & ~outcome.correct
        broken[list(found)] = False
        if len(chosen := _spread(labels, broken)[: count - len(found) + _SPARE]):
            found |= _break_again(judge, source, chosen, attack, threat, number)
    kept = _spread(labels, np.isin(np.arange(len(labels)), list(found)))[:count]
    return _record(kept, labels[kept], [found[place] for place in kept]) if len(kept) else None


def _spread(labels: Counts, eligible: Flags) -> Counts:
    """Return the first eligible image of each class, then the second, and so on.

    The classes come in one fixed order, so runs that fail on the same images show the same ones.
    It is shuffled, since neighbouring labels are often alike.
    """
    places = np.flatnonzero(eligible)
    turn = np.random.default_rng(0).permutation(labels.max() + 1)[labels[places]]
    order = np.argsort(turn, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(turn[order], turn[order])
    return places[order][np.argsort(rank, kind="stable")]


def _break_again(
    judge: Judge, source: SplitSource, chosen: Counts, attack: Attack, threat: Threat, number: int
) -> dict[int, _Broken]:
    batch = source.at(torch.from_numpy(chosen))
    search = Search(judge, judge.network, judge.adapted(source, attack), threat)
    # A short attack runs to its end, where the perturbation is more than its random start.
    is_long = getattr(attack, "steps", math.inf) > _SHORT_STEPS
    stop_early = is_long and judge.is_batch_independent(source)

    def attacked() -> tuple[Tensor, Tensor, Tensor]:
        with judge.scoring("global", "examples", number):
            generator = judge.streams.on_device("evaluation", "examples", number)
            points = search.points(batch, generator, stop_early=stop_early)[0]
            model = judge.pieces(judge.network)
            return points, model(batch.images).softmax(1).cpu(), model(points).softmax(1).cpu()

    points, before, after = judge.within_memory(source, attacked)
    labels, images, points = batch.labels.cpu(), batch.images.cpu(), points.cpu()
    broken = (before.argmax(1) == labels) & (after.argmax(1) != labels) & after.isfinite().all(1)
    return {
        int(chosen[row]): _Broken(images[row], points[row], before[row], after[row])
        for row in broken.nonzero()[:, 0].tolist()
    }


def _record(positions: Counts, labels: Counts, found: list[_Broken]) -> AdversarialExamples:
    images, points, before, after = (
        torch.stack([getattr(each, name) for each in found]).detach().float().numpy()
        for name in attrs.fields_dict(_Broken)
    )
    changes, channel = points - images, None
    if images.shape[1] not in (1, 3):
        channel = int(np.square(changes).sum(axis=(0, 2, 3)).argmax())
        images, changes = images[:, [channel]], changes[:, [channel]]
    stride = math.ceil(max(images.shape[2:]) / _LONGEST_SIDE)
    images, changes = images[..., ::stride, ::stride], changes[..., ::stride, ::stride]
    largest = np.abs(changes).max(axis=(1, 2, 3))
    relative = changes / np.where(largest > 0, largest, 1)[:, None, None, None]
    return AdversarialExamples(
        positions=positions,
        labels=labels,
        confidence=before.max(axis=1),
        predicted=after.argmax(axis=1),
        predicted_confidence=after.max(axis=1),
        images=np.rint(255 * images).astype(np.uint8),
        changes=np.rint(LEVELS * relative).astype(np.int8),
        largest=largest,
        stride=stride,
        channel=channel,
    )
