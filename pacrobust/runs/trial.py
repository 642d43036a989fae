"""One run from wherever it stopped to its end: train, score, probe, commit."""

import logging
from typing import Any

import torch

from pacrobust.assembly.datasets import DatasetCache
from pacrobust.assembly.pools import RunSetup
from pacrobust.assembly.teachers import Teachers
from pacrobust.assembly.trainers import assemble
from pacrobust.config.describe import to_table, walk
from pacrobust.core import kernels
from pacrobust.core.contract import checked_points
from pacrobust.core.interfaces import Attack
from pacrobust.core.progress import Progress
from pacrobust.errors import InputError
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.monitor import Monitor
from pacrobust.results.run import Run
from pacrobust.runs import provenance
from pacrobust.runs.certification import Certification, lacks_certificate
from pacrobust.runs.changes import bring_up_to_date, has_probe_settings
from pacrobust.runs.epochs import EpochRecorder
from pacrobust.runs.final import FinalEvaluation, is_scored
from pacrobust.runs.identity import check_holds, config_for
from pacrobust.runs.job import Job
from pacrobust.runs.probing import lacks_probe, probe_steps, record_probe
from pacrobust.storage import checkpoint
from pacrobust.storage.folder import RunFolder, State
from pacrobust.training.trainer import Trainer

log = logging.getLogger("pacrobust")


class Trial:
    """Carries out one job. Its caller holds the folder's lock."""

    def __init__(
        self, job: Job, datasets: DatasetCache, device: torch.device, progress: Progress
    ) -> None:
        self.job, self.datasets, self.device, self.progress = job, datasets, device, progress
        self.folder = RunFolder(job.folder)
        self.splits = datasets.splits(job.config)
        self.config = config_for(job, self.splits, device)

    def complete(self) -> Run:
        """Do whatever the folder still lacks, and return its results."""
        with kernels.deterministic(self.device, self.config.cuda.deterministic):
            return self._complete()

    def _complete(self) -> Run:
        state = self.folder.load(repair=True)
        if state is None and (stored := self.folder.stored_run()):
            return self._without_checkpoint(stored)
        if state is not None:
            check_holds(self.job, state.run, self.config)
            self.folder.export(state)
        if self._skips_network(state.run if state else None):
            state = state or self._resume(None, teach=False)[0]
        elif state is None or not (state.run.status == "diverged" or self._is_done(state.run)):
            state = self._complete_network(state)
        if state.run.status != "diverged":
            self._certify(state)
        return state.run

    def has_work(self) -> bool:
        """Say whether `complete` would add anything. This needs no lock."""
        run = self.folder.stored_run()
        if run is None or run.status == "diverged":
            return run is None
        done = run.status == "finished" and (self._skips_network(run) or self._is_done(run))
        return not done or lacks_certificate(run, self.config) or self.folder.lacks_files(run)

    def _skips_network(self, run: Run | None) -> bool:
        """A network that has begun to train is finished, so that `finished` stays true of it."""
        return self.config.certify.skips_network and not (run and run.epochs.rows)

    def _certify(self, state: State) -> None:
        lacking = lacks_certificate(state.run, self.config)
        if not lacking and state.run.status == "finished":
            return
        state.run.config, state.run.status = self._table(state.run.config), "finished"
        if not lacking:
            self.folder.commit(state)
            return
        Certification(
            config=self.config,
            seed=self.job.seed,
            splits=self.splits,
            datasets=self.datasets,
            device=self.device,
            progress=self.progress,
        ).add_to(self.folder, state)

    def _table(self, stored: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return the config to store, which has a `certify` table only if that is in use."""
        table: dict[str, Any] = to_table(self.config)
        certify = table.pop("certify")
        return (stored or table) | ({"certify": certify} if self.config.certify.wanted else {})

    def _complete_network(self, state: State | None) -> State:
        state, trainer = self._resume(state)
        probed = probe_steps(self.config, trainer.feed.steps)
        if trainer.step in probed and lacks_probe(state.run, self.config.probe):
            self._probe_epoch(state, trainer)
        if trainer.epoch < self.config.train.epochs:
            # Final attacks meet a new batch size at most steps, and each would be timed anew.
            with kernels.autotuned(self.device, self.config.cuda.autotune):
                self._train(state, trainer, probed)
        FinalEvaluation(
            state,
            self.config.evaluate,
            trainer,
            self.splits,
            self.progress,
            lambda: self.folder.commit(state),
        ).complete()
        state.run.status = "finished"
        self.folder.commit(state)
        return state

    def _is_done(self, run: Run) -> bool:
        return (
            run.status == "finished"
            and is_scored(run, self.config.evaluate)
            and not lacks_probe(run, self.config.probe)
        )

    def _without_checkpoint(self, stored: Run) -> Run:
        scored = stored.status == "finished" and is_scored(stored, self.config.evaluate)
        unchanged = has_probe_settings(stored, self.config)
        done = self._skips_network(stored) or self._is_done(stored) or (scored and unchanged)
        if stored.status == "diverged" or (done and not lacks_certificate(stored, self.config)):
            return stored
        raise InputError(
            f"{self.job.folder} has results but no {checkpoint.FILE_NAME}, so nothing can be added "
            "to them. Restore the checkpoint, or move the folder away to train this run anew."
        )

    def _resume(self, state: State | None, *, teach: bool = True) -> tuple[State, Trainer]:
        job, config = self.job, self.config
        teachers = Teachers(
            job.folder.parent, self.splits, self.datasets, self.device, self.progress
        )
        setup = RunSetup(
            config=config,
            splits=self.splits,
            datasets=self.datasets,
            device=self.device,
            teach=teachers if teach else None,
            labels=state.labels if state else {},
        )
        trainer = assemble(config, job.seed, self.splits, self.device, setup)
        if state is None:
            self._check_attacks(trainer)
            run = Run(name=job.name, seed=job.seed, config={}, provenance=self._provenance(trainer))
            state = State(run=run, labels=setup.labels)
        elif state.trainer:
            trainer.load_state_dict(checkpoint.to_device(state.trainer, self.device))
            provenance.note_resumption(state.run.provenance, trainer, config.cuda)
        bring_up_to_date(state.run, config)
        state.run.config, state.run.status = self._table(), "running"
        self.folder.commit(state)
        return state, trainer

    def _provenance(self, trainer: Trainer) -> dict[str, Any]:
        job = self.job
        about = {"suite": job.suite, "position": job.position, "fingerprints": job.fingerprints}
        return provenance.describe_run(trainer, self.splits, self.config.cuda) | about

    def _check_attacks(self, trainer: Trainer) -> None:
        """Try the method's attacks once, since no training step waits for the device to check."""
        judge = Judge(trainer.network, trainer.feed.streams)
        batch = trainer.feed.source.draw(4, judge.streams.on_host("check"))
        for _, attack in walk(self.config.method):
            if isinstance(attack, Attack):
                with judge.scoring("check"):
                    points = attack.perturb(
                        judge.network,
                        batch.images.clone(),
                        batch.labels,
                        trainer.threat,
                        generator=judge.streams.on_device("check"),
                        objective=batch.cross_entropy,
                    )
                checked_points(attack, points, batch.images, trainer.threat)

    def _train(self, state: State, trainer: Trainer, probed: set[int]) -> None:
        config, progress, run = self.config, self.progress, state.run
        monitor = Monitor(self.splits, trainer.threat, config.evaluate, self.device)
        recorder = EpochRecorder(state, config, trainer, monitor, progress)
        recorder.rejudge_best()
        with progress.epochs(self.job.title, trainer.epoch, config.train.epochs):
            while trainer.epoch < config.train.epochs:
                with progress.stage("train", trainer.feed.steps):
                    for _ in trainer.train_epoch():
                        progress.tick()
                        if trainer.step in probed and trainer.step % trainer.feed.steps:
                            record_probe(run, trainer, config, progress)
                recorder.record()
                state.trainer = trainer.state_dict()
                self._keep(state, trainer.summary.epoch)
                self.folder.commit(state)
                if trainer.step in probed:
                    self._probe_epoch(state, trainer)
                progress.epoch_done(run)

    def _probe_epoch(self, state: State, trainer: Trainer) -> None:
        """Probe an epoch that is already committed, since a probe may outlast a job's time."""
        record_probe(state.run, trainer, self.config, self.progress)
        self.folder.commit(state)

    def _keep(self, state: State, epoch: int) -> None:
        """Save a kept epoch before its commit, since no later checkpoint could rebuild it."""
        if epoch in self.config.train.keep:
            for name, weights in state.weights().items():
                if name.startswith("last"):
                    kept = name.replace("last", f"epoch-{epoch}")
                    self.folder.save_weights(kept, weights, epoch, state.run)
