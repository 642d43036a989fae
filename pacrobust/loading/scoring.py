"""The score of a target."""

from collections.abc import Callable

import numpy as np

from pacrobust.assembly.trainers import threat_of
from pacrobust.config.settings import PrSettings
from pacrobust.core.progress import Progress
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import DEFAULT_SAMPLE, sample
from pacrobust.core.streams import Streams
from pacrobust.evaluation.judge import BATCH_SIZE, Judge
from pacrobust.evaluation.scoring import Scorer
from pacrobust.loading.target import Target
from pacrobust.results.score import Score

_NEAR_GUESSING = 1.5


def scorer_of(target: Target, progress: Progress) -> Scorer:
    """Return what scores a target. Under a run's seed it repeats the run's own verdicts."""
    device, splits = target.network.device, target.splits
    size = target.config.evaluate.train_size or min(DEFAULT_SAMPLE, len(splits.train))
    return Scorer(
        judge=Judge(target.network, Streams(target.seed, device), progress.tick),
        threat=threat_of(target.config),
        test=SplitSource(splits.test, device),
        train=SplitSource(sample(splits.train, size, "evaluate.train_size"), device),
        stage=progress.stage,
    )


def score_target(
    target: Target,
    progress: Progress,
    after_clean: Callable[[Score], None],
    *,
    attacks: bool,
    pr: bool,
) -> Score:
    """Score the clean images and hand that on, before the slow attacks and PR."""
    settings = target.config.evaluate
    noise = settings.pr if pr else PrSettings(draws=0)
    sample(target.splits.test, noise.size, "evaluate.pr.size")
    scorer = scorer_of(target, progress)
    with progress.stage("clean", scorer.test.steps(BATCH_SIZE)), target.kernels():
        score = scorer.begin(target.origin.epoch if target.origin else None)
    score.warnings = early = [*target.warnings, *_guessing(target, score)]
    after_clean(score)
    score.warnings = []
    with target.kernels():
        scorer.complete(score, settings.attacks if attacks else (), noise)
    score.warnings = [*early, *score.warnings]
    return score


def _guessing(target: Target, score: Score) -> list[str]:
    chance = 1 / len(np.unique(score.clean.labels))
    near = min(_NEAR_GUESSING * chance, chance + 0.05)
    if target.origin or chance == 1 or score.clean.balanced_accuracy > near:
        return []
    return [
        "Clean accuracy is no better than guessing. Check the normalisation, the model's options "
        "and the order of the classes."
    ]
