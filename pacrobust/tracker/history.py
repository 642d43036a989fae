"""A tracked run's results and journal, kept in step with each other and with its folder."""

import contextlib
import math
import warnings
from collections.abc import Iterator

import attrs
import torch

from pacrobust.core.snapshot import Snapshot
from pacrobust.errors import InputError, PacrobustError
from pacrobust.evaluation.monitor import Monitor
from pacrobust.measuring.recorder import Best, Recorder
from pacrobust.measuring.refutation import withdrawing
from pacrobust.results.run import Run
from pacrobust.tracker.archive import Archive
from pacrobust.tracker.describing import train_table
from pacrobust.tracker.journal import EpochLog, all_rates
from pacrobust.tracker.steps import Steps
from pacrobust.tracker.subject import Subject


class History:
    """The epochs so far. A failure to score or to write never stops the user's training."""

    def __init__(
        self,
        subject: Subject,
        archive: Archive,
        run: Run,
        entries: list[EpochLog],
        device: torch.device,
    ) -> None:
        self.subject, self.archive, self.run, self.entries = subject, archive, run, entries
        self.steps = Steps(subject.optimizer, entries)
        settings = subject.settings
        self.recorder = Recorder(
            run=run,
            evaluate=settings.evaluate,
            probe=subject.probe,
            measurements=subject.measure,
            monitor=Monitor(subject.splits, settings.threat, settings.evaluate, device),
            warn=lambda text, category: warnings.warn(text, category, stacklevel=6),
            copy_weights=lambda _: subject.weights(),
        )
        self._saved_best: Best | None = None

    def snapshot(self, name: str = "last") -> Snapshot:
        """Return the model's present weights as those of the latest epoch, or the best ones."""
        dynamics = self.steps.dynamics()
        if name == "last":
            snapshot = self.subject.snapshot(dynamics, len(self.entries) - 1)
        elif name in self.recorder.best:
            epoch = self.run.best_epochs[name]
            then = attrs.evolve(dynamics, rates=dynamics.rates[: self._step(epoch)])
            snapshot = self.subject.snapshot(then, epoch, self.recorder.best[name].weights)
        else:
            raise InputError(f"A Tracker keeps the weights `last` and `best`, and has no '{name}'.")
        return attrs.evolve(snapshot, others=self.snapshot)

    def record_epoch(self, *, scored: bool) -> None:
        """Give each entry its row, and score the latest if that is wanted and not done."""
        recorder, latest = self.recorder, len(self.entries) - 1
        for epoch in range(self.run.epochs.rows, len(self.entries)):
            recorder.record_epoch(self._cells(epoch))
        if scored and math.isnan(self.run.epochs["test_clean_accuracy"][-1]):
            with (
                recorder.surviving("warning", latest, f"Scoring epoch {latest}"),
                withdrawing(self.run, self.save),
            ):
                self.entries[-1].merit = recorder.record_epoch(self._cells(latest), self.snapshot())

    def record_probe(self, epoch: int, *, end_of_epoch: bool) -> None:
        """Probe the present weights, unless that is done."""
        step, probes = len(self.steps), self.run.probes
        if probes.rows and probes["step"][-1] == step:
            probes["end_of_epoch"][-1] |= end_of_epoch
            return
        with self.recorder.surviving("probe", epoch, f"The probe at step {step}"):
            snapshot = self.subject.snapshot(self.steps.dynamics(), epoch)
            self.recorder.record_probe(snapshot, end_of_epoch=end_of_epoch)

    def recover_best(self) -> None:
        """After a resume, choose the best of the epochs whose weights are still at hand."""
        merits = {i: entry.merit for i, entry in enumerate(self.entries) if entry.merit is not None}
        at_hand = {**self.archive.saved_bests(), len(self.entries) - 1: self.subject.weights()}
        ranked = sorted(merits, key=lambda epoch: -merits[epoch])
        self.run.best_epochs = {}
        if (chosen := next((epoch for epoch in ranked if epoch in at_hand), None)) is not None:
            self.recorder.best["best"] = Best(at_hand[chosen], merits[chosen])
            self.run.best_epochs["best"] = chosen
        if ranked and ranked[0] != chosen:
            text = (
                f"Epoch {ranked[0]} was best, but its weights are gone, so `best` is a later epoch."
            )
            self.recorder.note("warning", len(self.entries) - 1, text)

    def save_journal(self) -> None:
        """Write the entries."""
        with self._writing():
            self.archive.write_journal(self.entries)

    def save(self) -> None:
        """Write everything; the results go last."""
        self.run.config["train"] = train_table(self.subject, self.steps.reading, self.entries)
        with self._writing():
            if (best := self.recorder.best.get("best")) and best is not self._saved_best:
                self.archive.write_weights("best", best.weights, self.run.best_epochs["best"])
                self._saved_best = best
            if self.entries and self.run.status != "diverged":
                self.archive.write_weights("last", self.subject.weights(), len(self.entries) - 1)
            self.archive.write_journal(self.entries)
            self.archive.write_run(self.run)

    def _step(self, epoch: int) -> int:
        return len(all_rates(self.entries[: epoch + 1]))

    def _cells(self, epoch: int) -> dict[str, float]:
        entry = self.entries[epoch]
        return {"epoch": epoch, "step": self._step(epoch), "lr": entry.rates[-1], **entry.cells}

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
