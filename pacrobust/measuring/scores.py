"""The full score of a snapshot: clean, under each attack, and probabilistic."""

from collections.abc import Callable

import numpy as np

from pacrobust.config.settings import EvaluateSettings
from pacrobust.core.progress import Progress
from pacrobust.core.snapshot import Snapshot
from pacrobust.core.source import SplitSource
from pacrobust.evaluation.judge import BATCH_SIZE, Judge, Partial
from pacrobust.evaluation.monitor import data_warnings, training_sample
from pacrobust.evaluation.scoring import Scorer, counted_by, missing_attacks, missing_radii
from pacrobust.results.run import Run
from pacrobust.results.score import Score

_NEAR_GUESSING = 1.5


def score_snapshot(
    snapshot: Snapshot,
    settings: EvaluateSettings,
    progress: Progress,
    *,
    after_clean: Callable[[Score], None] = lambda _: None,
    held: Score | None = None,
    partials: dict[str, Partial] | None = None,
    tick: Callable[[], None] | None = None,
    title: str = "",
) -> Score:
    """Score the test images, or add what the score `held` lacks.

    Args:
        snapshot: The network and its images.
        settings: The attacks and PR.
        progress: Shows each pass.
        after_clean: Is given the score before the slow attacks begin to fill it in.
        held: An earlier score of these weights.
        partials: Passes that are under way. At each `tick` they and the score can be saved.
        tick: Is called after each batch, in place of the progress's own.
        title: Goes before the name of each pass.
    """
    splits, device = snapshot.splits, snapshot.network.device
    train = training_sample(splits, settings)
    scorer = Scorer(
        judge=Judge(snapshot.network, snapshot.streams, tick or progress.tick),
        threat=snapshot.threat,
        test=SplitSource(splits.test, device),
        train=SplitSource(train, device) if len(train) else None,
        partials={} if partials is None else partials,
        every_class=splits.every_class,
        stage=lambda name, batches: progress.stage(title + name, batches),
    )
    with scorer.stage("clean", scorer.test.steps(BATCH_SIZE)):
        score = held or scorer.begin(snapshot.epoch)
    of_data = data_warnings(splits, settings, by_epoch=False)
    early = [*snapshot.warnings, *of_data, *_guessing(score)]
    score.warnings = list(dict.fromkeys([*early, *score.warnings]))
    after_clean(score)
    scorer.complete(score, settings.attacks, settings.pr)
    score.pr = {label: counted_by(pr, settings.pr) for label, pr in score.pr.items()}
    score.warnings = list(dict.fromkeys([*early, *score.warnings]))
    return score


def is_scored(run: Run, settings: EvaluateSettings) -> bool:
    """Say whether a run's final scores hold all that these settings ask for."""
    images = run.provenance["sizes"]["test"]
    wanted = {*run.best_epochs, *(["last"] if run.status != "diverged" else [])}
    return wanted <= run.evaluation.keys() and not any(
        missing_attacks(score, settings.attacks)
        or missing_radii(score, settings.pr, images)
        or any(counted_by(pr, settings.pr) is not pr for pr in score.pr.values())
        for score in run.evaluation.values()
    )


def _guessing(score: Score) -> list[str]:
    chance = 1 / len(np.unique(score.clean.labels))
    if chance == 1 or score.clean.balanced_accuracy > min(_NEAR_GUESSING * chance, chance + 0.05):
        return []
    return [
        "Clean accuracy is no better than guessing. Either the network has not learnt, or its "
        "normalisation, its options or the order of the classes is wrong."
    ]
