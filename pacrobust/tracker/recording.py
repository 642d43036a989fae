"""Scoring and probing a tracked run into its record. A failure here never stops the training."""

import contextlib
import math
import time
import warnings
from collections.abc import Iterator
from typing import Literal

import attrs
import numpy as np

from pacrobust.core.dynamics import Dynamics
from pacrobust.errors import InputError, PacrobustError, RobustnessWarning, explain
from pacrobust.evaluation.monitor import SCORE_COLUMNS, Monitor
from pacrobust.results.run import Note, Run
from pacrobust.tracker.archive import Archive
from pacrobust.tracker.journal import EpochLog
from pacrobust.tracker.subject import Subject, Weights


@attrs.define(eq=False)
class Recorder:
    """Fills in a run from the journal's entries and the model's present weights."""

    subject: Subject
    archive: Archive
    monitor: Monitor
    run: Run
    entries: list[EpochLog]
    _best: Weights | None = None
    _best_is_saved: bool = True

    def add_rows(self) -> None:
        """Give each entry its row, unscored."""
        for epoch in range(self.run.epochs.rows, len(self.entries)):
            entry, step = self.entries[epoch], sum(len(e.rates) for e in self.entries[: epoch + 1])
            row = {"epoch": epoch, "step": step, "lr": entry.rates[-1], **entry.cells}
            row |= dict.fromkeys(SCORE_COLUMNS, math.nan) | {"evaluation_seconds": 0.0}
            self.run.epochs.append(row, self.monitor.table)

    def score_epoch(self) -> None:
        """Score the latest epoch, unless that is done, and keep its weights if they are best."""
        epochs, epoch, started = self.run.epochs, len(self.entries) - 1, time.perf_counter()
        if not math.isnan(epochs["test_clean_accuracy"][-1]):
            return
        with self._surviving("warning", epoch, f"Scoring epoch {epoch}"):
            scores = self.monitor.score(self.subject.judge(), epoch)
            for name, value in scores.cells.items():
                epochs[name][-1] = value
            epochs["evaluation_seconds"][-1] = time.perf_counter() - started
            self.entries[-1].merit = scores.merit
            best = self.run.best_epochs.get("best")
            if scores.merit is not None and (best is None or scores.merit > self._merit(best)):
                self._choose(epoch, self.subject.weights())

    def probe(self, dynamics: Dynamics, epoch: int, *, end_of_epoch: bool) -> None:
        """Probe the present weights, unless that is done."""
        step, probes = len(dynamics.rates), self.run.probes
        if probes.rows and probes["step"][-1] == step:
            probes["end_of_epoch"][-1] |= end_of_epoch
            return
        with self._surviving("probe", epoch, f"The probe at step {step}"):
            probe, settings = self.subject.measure(dynamics, epoch)
            place = {"epoch": epoch, "step": step, "end_of_epoch": end_of_epoch}
            probes.append(place | probe.row(), settings)
            if probe.no_variance:
                self.note("probe", epoch, probe.no_variance, category=None)
            for text in probe.notes:
                self.note("probe", epoch, text)

    def score_finally(self) -> None:
        """Run the final attacks on `last` and `best`."""
        last, evaluation = len(self.entries) - 1, self.run.evaluation
        for name, epoch in {"last": last, **self.run.best_epochs}.items():
            if name != "last" and epoch == last:
                evaluation[name] = evaluation["last"]
                continue
            evaluation[name] = self.subject.score(None if name == "last" else self._best, epoch)
            for text in evaluation[name].warnings:
                warnings.warn(f"{name}: {text}", RobustnessWarning, stacklevel=3)

    def recover_best(self) -> None:
        """After a resume, choose the best of the epochs whose weights are still at hand."""
        self.run.best_epochs = {}
        scored = [epoch for epoch, entry in enumerate(self.entries) if entry.merit is not None]
        at_hand = {**self.archive.saved_bests(), len(self.entries) - 1: self.subject.weights()}
        if usable := [epoch for epoch in scored if epoch in at_hand]:
            chosen = max(usable, key=self._merit)
            self._choose(chosen, at_hand[chosen])
        if scored and (truly := max(scored, key=self._merit)) not in at_hand:
            text = f"Epoch {truly} was best, but its weights are gone, so `best` is a later epoch."
            self.note("warning", len(self.entries) - 1, text)

    def save_journal(self) -> None:
        """Write the entries."""
        with self._writing():
            self.archive.write_journal(self.entries)

    def save(self) -> None:
        """Write everything; the results go last."""
        with self._writing():
            if self._best is not None and not self._best_is_saved:
                self.archive.write_weights("best", self._best, self.run.best_epochs["best"])
                self._best_is_saved = True
            if self.entries and self.run.status != "diverged":
                self.archive.write_weights("last", self.subject.weights(), len(self.entries) - 1)
            self.archive.write_journal(self.entries)
            self.archive.write_run(self.run)

    def note(
        self,
        kind: Literal["warning", "probe", "failure"],
        epoch: int,
        text: str,
        category: type[Warning] | None = RuntimeWarning,
    ) -> None:
        """Keep a remark with the results, once, and warn of it."""
        if all(note.text != text for note in self.run.notes):
            self.run.notes.append(Note(kind, epoch, text))
            if category:
                warnings.warn(text, category, stacklevel=4)

    def _merit(self, epoch: int) -> float:
        merit = self.entries[epoch].merit
        return -np.inf if merit is None else merit

    def _choose(self, epoch: int, weights: Weights) -> None:
        self._best, self._best_is_saved = weights, False
        self.run.best_epochs["best"] = epoch

    @contextlib.contextmanager
    def _surviving(
        self, kind: Literal["warning", "probe"], epoch: int, what: str
    ) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.note(kind, epoch, f"{what} failed: {explain(error)}")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Let a full disk cost nothing but a warning while there is a later chance to write."""
        try:
            yield
        except PacrobustError as error:
            if isinstance(error, InputError) or self.run.status == "finished" or not self.entries:
                raise
            text = f"{self.archive.path} could not be written, and is tried again after the next "
            warnings.warn(f"{text}epoch: {error.__cause__}", RuntimeWarning, stacklevel=5)
