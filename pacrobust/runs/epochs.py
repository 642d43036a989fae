"""Scoring each epoch into the run's record, and keeping the best weights."""

import copy
import logging
import math
import time

import attrs

from pacrobust.config.describe import name_of, walk
from pacrobust.config.settings import RunConfig
from pacrobust.core.interfaces import Attack
from pacrobust.core.network import Network
from pacrobust.core.progress import Progress
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.monitor import SCORE_COLUMNS, Monitor
from pacrobust.evaluation.suspicion import collapse
from pacrobust.results.run import Note
from pacrobust.storage.folder import Best, State
from pacrobust.training.trainer import Trainer

log = logging.getLogger("pacrobust")


@attrs.frozen(eq=False)
class EpochRecorder:
    """Adds a row to `/epochs` after each epoch."""

    state: State
    config: RunConfig
    trainer: Trainer
    monitor: Monitor
    progress: Progress

    def record(self) -> None:
        """Record the epoch that the trainer has just finished, scoring it if that is due."""
        row = attrs.asdict(self.trainer.summary)
        row |= {f"log_{name}": value for name, value in row.pop("logged").items()}
        row |= dict.fromkeys(SCORE_COLUMNS, math.nan)
        every, done = self.config.evaluate.every, self.trainer.epoch
        started = time.perf_counter()
        scored = every > 0 and (done % every == 0 or done == self.config.train.epochs)
        if scored:
            row |= self._score(self.trainer.network, "", "best")
            if self.trainer.average:
                row |= self._score(self.trainer.average.network, "ema_", "best_ema")
        row["evaluation_seconds"] = time.perf_counter() - started
        run = self.state.run
        run.epochs.append(row, self.monitor.table)
        if scored and self._one_step() and (warning := collapse(run.epochs)):
            log.warning("%s", warning)
            run.notes.append(Note("warning", done - 1, warning))

    def rejudge_best(self) -> None:
        """Score the best weights anew if the settings changed, so that like meets like."""
        epochs = self.state.run.epochs
        if not epochs.rows or epochs.settings[epochs["settings"][-1]] == self.monitor.table:
            return
        if self.state.best:
            text = (
                f"The scoring changed after {epochs.rows} epochs. Of those, `best` could consider "
                "only the one that the earlier scoring chose."
            )
            if all(note.text != text for note in self.state.run.notes):
                self.state.run.notes.append(Note("warning", epochs.rows, text))
        for name, best in list(self.state.best.items()):
            judge = Judge(self.trainer.network, self.trainer.feed.streams)
            judge.network.module.load_state_dict(best.weights)
            merit = self.monitor.merit(judge, self.state.run.best_epochs[name])
            self.state.best[name] = Best(best.weights, merit)

    def _score(self, network: Network, prefix: str, best_name: str) -> dict[str, float]:
        epoch = self.trainer.summary.epoch
        judge = Judge(network, self.trainer.feed.streams, self.progress.tick)
        with self.progress.stage("score", self.monitor.batches):
            scores = self.monitor.score(judge, epoch)
        best = self.state.best.get(best_name)
        if scores.merit is not None and (best is None or scores.merit > best.merit):
            weights = copy.deepcopy(network.module.state_dict())
            self.state.best[best_name] = Best(weights, scores.merit)
            self.state.run.best_epochs[best_name] = epoch
        return {prefix + name: value for name, value in scores.cells.items()}

    def _one_step(self) -> bool:
        attacks = [each for _, each in walk(self.config.method) if isinstance(each, Attack)]
        return any(name_of(a) == "fgsm" or getattr(a, "steps", None) == 1 for a in attacks)
