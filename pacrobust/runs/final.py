"""The final evaluation of a run's best and last weights."""

import logging
import time
from collections.abc import Callable

import attrs

from pacrobust.config.settings import EvaluateSettings
from pacrobust.core.progress import Progress
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import Splits
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.monitor import scored_samples
from pacrobust.evaluation.scoring import Scorer, counted_by, missing_attacks, missing_radii
from pacrobust.results.run import Run
from pacrobust.storage.folder import State
from pacrobust.training.trainer import Trainer

log = logging.getLogger("pacrobust")

COMMIT_SECONDS = 60.0


def is_scored(run: Run, settings: EvaluateSettings) -> bool:
    """Say whether a run's final scores hold all that these settings ask for."""
    images = run.provenance["sizes"]["test"]
    return bool(run.evaluation) and not any(
        missing_attacks(score, settings.attacks)
        or missing_radii(score, settings.pr, images)
        or any(counted_by(pr, settings.pr) is not pr for pr in score.pr.values())
        for score in run.evaluation.values()
    )


@attrs.define(eq=False)
class FinalEvaluation:
    """Adds the missing scores. It commits about once a minute, so a long attack resumes."""

    state: State
    settings: EvaluateSettings
    trainer: Trainer
    splits: Splits
    progress: Progress
    commit: Callable[[], None]
    _committed: float = attrs.field(init=False, factory=time.monotonic)

    def complete(self) -> None:
        """Score each set of weights; `best` shares the score of `last` if it is the same epoch."""
        run = self.state.run
        last_epoch = run.epochs.rows - 1
        for name in self.state.weights():
            epoch = run.best_epochs.get(name, last_epoch)
            if name in run.best_epochs and epoch == last_epoch:
                run.evaluation[name] = run.evaluation[name.replace("best", "last")]
            else:
                self._score(name, epoch)

    def _score(self, name: str, epoch: int) -> None:
        judge = Judge(self.trainer.network, self.trainer.feed.streams, self._tick)
        judge.network.module.load_state_dict(self.state.weights()[name])
        device, evaluation = judge.network.device, self.state.run.evaluation
        scorer = Scorer(
            judge=judge,
            threat=self.trainer.threat,
            test=SplitSource(self.splits.test, device),
            train=SplitSource(scored_samples(self.splits, self.settings)["train"], device),
            partials=self.state.partials.setdefault(name, {}),
            stage=lambda title, batches: self.progress.stage(f"{name}: {title}", batches),
        )
        if name not in evaluation:
            evaluation[name] = scorer.begin(epoch)
        score, known = evaluation[name], list(evaluation[name].warnings)
        scorer.complete(score, self.settings.attacks, self.settings.pr)
        score.pr = {label: counted_by(pr, self.settings.pr) for label, pr in score.pr.items()}
        for warning in score.warnings:
            if warning not in known:
                log.warning("%s, %s: %s", self.state.run.name, name, warning)

    def _tick(self) -> None:
        self.progress.tick()
        if time.monotonic() - self._committed > COMMIT_SECONDS:
            self.commit()
            self._committed = time.monotonic()
