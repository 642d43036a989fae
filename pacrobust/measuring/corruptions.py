"""Adding corruptions to a score."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
import torch

from pacrobust.config.describe import label_of, to_json, unused_label
from pacrobust.core.corruption import Corruption
from pacrobust.core.distorting import Sampled, candidates, sample_distortions
from pacrobust.core.snapshot import Snapshot
from pacrobust.core.source import SplitSource, to_unit_range
from pacrobust.core.splits import Splits
from pacrobust.evaluation.distorted import survivors
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.passes import BATCH_SIZE, Partial
from pacrobust.evaluation.scoring import Announce
from pacrobust.results.corruption import CorruptionOutcome
from pacrobust.results.score import Score


def missing_corruptions(score: Score | None, corruptions: Sequence[Corruption]) -> list[Corruption]:
    """Return the corruptions that a score does not hold yet, each once."""
    held = {outcome.corruption for outcome in score.corruptions.values()} if score else set()
    wanted = {to_json(each): each for each in corruptions}
    return [each for options, each in wanted.items() if options not in held]


def check_corruptions(corruptions: Sequence[Corruption], splits: Splits) -> None:
    """Fetch their files and try each type on two images, so that none fails after long work."""
    for corruption in corruptions:
        types = {each.distortion.name: each for each in sample_distortions(corruption, splits)}
        for each in types.values():
            images = to_unit_range(torch.from_numpy(each.images.read_images(slice(2))))
            next(candidates(corruption, each.distortion, images, 0))


def add_corruptions(
    score: Score,
    snapshot: Snapshot,
    judge: Judge,
    corruptions: Sequence[Corruption],
    *,
    stage: Announce,
    partials: dict[str, Partial],
) -> None:
    """Score the missing corruptions. At each tick the score and `partials` are fit to be saved."""
    splits, device = snapshot.splits, snapshot.network.device
    for corruption in missing_corruptions(score, corruptions):
        label, options = unused_label(label_of(corruption), score.corruptions), to_json(corruption)
        sampled = sample_distortions(corruption, splits)
        fingerprint = _fingerprint(sampled)
        keys = [f"corruption {options} {fingerprint} {row}" for row in range(len(sampled))]
        correct = []
        with stage(label, len(sampled) * -(-len(sampled[0].images) // BATCH_SIZE)):
            for each, key in zip(sampled, keys, strict=True):
                source = SplitSource(each.images, device, resident=False)
                partial = partials.setdefault(key, Partial())
                correct.append(survivors(judge, source, corruption, each.distortion, partial))
        distortions = [each.distortion for each in sampled]
        score.corruptions[label] = CorruptionOutcome(
            corruption=options,
            fingerprint=fingerprint,
            types=json.dumps([each.name for each in distortions]),
            severities=np.array([each.severity for each in distortions], np.int64),
            in_mean=np.array([each.in_mean for each in distortions], bool),
            labels=sampled[0].images.read_labels(),
            correct=np.array(correct),
            seconds=sum(partials.pop(key).seconds for key in keys),
        )


def _fingerprint(sampled: list[Sampled]) -> str:
    """Hash each set of images once: generated distortions all start from the same."""
    sets = {id(each.distortion.images): each.images for each in sampled}
    hashes = "".join(images.fingerprint() for images in sets.values())
    return hashlib.sha256(hashes.encode()).hexdigest()[:16]
