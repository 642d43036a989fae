"""Checking a whole suite, with its data and its output folder, before any run starts."""

import contextlib
import logging
import tempfile
from pathlib import Path

import attrs
import torch

from pacrobust.assembly.datasets import DatasetCache
from pacrobust.assembly.pools import RunSetup
from pacrobust.assembly.resolving import file_fingerprints, resolved
from pacrobust.config.describe import name_of, to_table
from pacrobust.config.settings import RunConfig
from pacrobust.config.structure import KeyedError
from pacrobust.config.suite import NamedRun, Suite
from pacrobust.core.faults import before_starting
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import Splits
from pacrobust.core.streams import Streams
from pacrobust.curvature.modes import check_top
from pacrobust.errors import InputError, MissingDataError
from pacrobust.evaluation.monitor import data_warnings, scored_samples
from pacrobust.loading.initial import initial_network
from pacrobust.loading.vetting import vet_method
from pacrobust.measuring.corruptions import check_corruptions
from pacrobust.measuring.measurements import check_measurements
from pacrobust.results.store import DamagedFileError
from pacrobust.runs.certification import Certification
from pacrobust.runs.identity import config_for, start_fingerprint
from pacrobust.runs.job import Job
from pacrobust.storage.folder import RunFolder, folder_name
from pacrobust.suites.attack_checks import check_attacks, check_certificate_attacks
from pacrobust.suites.size_checks import check_model, check_steps
from pacrobust.suites.verifier_checks import check_verifiers, verifiers_of

log = logging.getLogger("pacrobust")


def plan(suite: Suite, out: Path, datasets: DatasetCache, device: torch.device) -> list[Job]:
    """Return a suite's jobs, all runs of one seed before the next seed. Nothing is written."""
    _check_writable(out)
    checker = _Checker(datasets, device)
    checked: dict[str, dict[str, str]] = {}
    all_attacks_tried: set[str] = set()  # a seed that has not begun needs every one of them

    def job_of(run: NamedRun, seed: int) -> Job:
        parent = job_of(run.parent, seed) if run.parent else None
        folder = out / folder_name(run.name, seed)
        if run.name not in checked:
            checked[run.name] = checker.check(run.config)
            checked[run.name] |= start_fingerprint(run.config, parent, datasets.splits(run.config))
        if run.name not in all_attacks_tried:
            with contextlib.suppress(DamagedFileError):
                stored = RunFolder(folder).stored_run()
                check_attacks(run.config, datasets.splits(run.config), stored)
                if stored is None:
                    all_attacks_tried.add(run.name)
        return Job(
            suite=suite.name,
            name=run.name,
            seed=seed,
            position=run.position,
            config=run.config,
            folder=folder,
            fingerprints=checked[run.name],
            parent=parent,
            forks=run.forks,
        )

    jobs = []
    for run in suite.runs:
        try:
            with before_starting():
                seeds = [job_of(run, seed) for seed in suite.seeds]
        except InputError as error:
            if not (run.optional and isinstance(error, MissingDataError)):
                kind = InputError if isinstance(error, KeyedError) else type(error)
                raise kind(f"Run '{run.name}': {error}") from error
            log.warning("Skipping the optional run '%s': %s", run.name, error)
            continue
        for job in seeds:
            # A damaged run fails in its turn, and stops no other.
            with contextlib.suppress(DamagedFileError):
                config_for(job, datasets.splits(run.config), device)
            jobs.append(job)
    if not jobs:
        raise InputError("Every run was skipped for want of its data, so there is nothing to do.")
    return sorted(jobs, key=lambda job: (suite.seeds.index(job.seed), job.shared_epochs))


def check_run(config: RunConfig, datasets: DatasetCache, device: torch.device) -> dict[str, str]:
    """Check one run against its data, and return the fingerprints of all that it sees."""
    return _Checker(datasets, device).check(config)


class _Checker:
    """Checks a run against its data. A model is built once however many runs share it."""

    def __init__(self, datasets: DatasetCache, device: torch.device) -> None:
        self.datasets, self.device = datasets, device
        self._parameters: dict[str, int] = {}
        self._said: set[str] = set()
        self._verifiable: set[str] = set()

    def check(self, config: RunConfig) -> dict[str, str]:
        files = file_fingerprints(config)
        splits = self.datasets.splits(config)
        scored_samples(splits, config.evaluate)
        for text in data_warnings(splits, config.evaluate, by_epoch=config.evaluate.every > 0):
            if text not in self._said:
                log.warning("%s: %s", name_of(config.dataset), text)
                self._said.add(text)
        check_measurements(config.measure)
        check_steps(config, len(splits.train))
        parameters = self._count_parameters(config, splits)
        self._check_verifiers(config, splits)
        for text in vet_method(config, splits):
            log.warning("%s: %s", name_of(config.method), text)
        if config.probe.every:
            check_top(config.probe.top, parameters)
        host = torch.device("cpu")
        setup = RunSetup(config=config, splits=splits, datasets=self.datasets, device=host)
        with Streams(0, host).as_global("prepare"):
            config.method.prepare(SplitSource(splits.train, host, resident=False), setup)
        check_corruptions(config.evaluate.corruptions, splits)
        if config.certify.wanted:
            self._check_certificate(config, splits)
        normalization = {"normalization": repr(attrs.astuple(splits.data.normalization))}
        return splits.fingerprints | normalization | files | setup.fingerprints

    def _check_certificate(self, config: RunConfig, splits: Splits) -> None:
        host, config = torch.device("cpu"), resolved(config, splits, "float32")
        certification = Certification(
            config=config, seed=0, splits=splits, datasets=self.datasets, device=host
        )
        check_certificate_attacks(certification.task())
        certification.check()

    def _check_verifiers(self, config: RunConfig, splits: Splits) -> None:
        verifiers = verifiers_of(config.evaluate)
        key = _network_key(config, splits) + repr(verifiers)
        if verifiers and key not in self._verifiable:
            network = initial_network(config, splits, Streams(0, torch.device("cpu")), "float32")
            check_verifiers(verifiers, network, splits)
            self._verifiable.add(key)

    def _count_parameters(self, config: RunConfig, splits: Splits) -> int:
        key = _network_key(config, splits)
        if key not in self._parameters:
            check_model(config.model, splits.spec)
            streams = Streams(0, torch.device("cpu"))
            network = initial_network(config, splits, streams, "float32")
            for text in network.warnings:
                log.warning("%s: %s", name_of(config.model), text)
            self._parameters[key] = sum(p.numel() for p in network.parameters() if p.requires_grad)
        return self._parameters[key]


def _network_key(config: RunConfig, splits: Splits) -> str:
    start = attrs.evolve(config.start, run=None, epoch=None)
    return repr((to_table(config.model), splits.spec, start, config.train.freeze))


def _check_writable(out: Path) -> None:
    nearest = next(folder for folder in (out, *out.parents) if folder.exists())
    try:
        with tempfile.TemporaryFile(dir=nearest):
            pass
    except OSError as error:
        raise InputError(
            f"Cannot write to {nearest}: {error.strerror or error}. Use another --out."
        ) from error
