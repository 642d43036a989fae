"""Running a whole suite."""

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import torch

from pacrobust.config.cluster import Placement
from pacrobust.config.layers import Override
from pacrobust.config.suite import Suite, load_suite
from pacrobust.config.values import to_path
from pacrobust.core import device as devices
from pacrobust.discovery.index import index
from pacrobust.errors import InputError
from pacrobust.results.loading import Results
from pacrobust.results.run import Run
from pacrobust.results.store import FILE_NAME, read_run
from pacrobust.runner import signals
from pacrobust.runner.display import Display, showing
from pacrobust.runner.execution import execute_all
from pacrobust.runner.library import Library, data_folder
from pacrobust.runner.parallel import Pool, share_out
from pacrobust.runner.parcel import Surroundings
from pacrobust.runner.plan import Job, plan
from pacrobust.runner.slurm import Cluster, await_jobs
from pacrobust.runner.trial import Trial

log = logging.getLogger("pacrobust")

Folder = str | os.PathLike[str]


@attrs.frozen(eq=False, kw_only=True)
class Campaign:
    """A suite's checked jobs, with where they run.

    Attributes:
        device: The one that this process uses.
        spread: Whether the user left the choice among several GPUs open.
        at_once: How many local processes share the jobs.
        cluster: Slurm, if the jobs go there.
    """

    suite: Suite
    jobs: list[Job]
    out: Path
    library: Library
    device: torch.device
    spread: bool
    plugins: list[Path]
    at_once: int
    cluster: Cluster | None

    @classmethod
    def prepare(
        cls,
        suite: Folder,
        *,
        out: Folder | None = None,
        data: Folder | None = None,
        overrides: Sequence[Override] = (),
        only: Sequence[str] = (),
        seeds: Sequence[int] | None = None,
        device: str | torch.device | None = None,
        plugins: Sequence[Folder] = (),
        placement: Placement | None = None,
    ) -> "Campaign":
        """Read and check a suite, its data and its output folder."""
        files = [to_path(file) for file in plugins]
        for file in files:
            index().add_file(file)
        placement, wanted, cluster = placement or Placement(), str(device or "auto").lower(), None
        if settings := placement.cluster:
            cluster = Cluster(settings=settings, device=wanted, at_once=placement.jobs)
        library, chosen = Library(data_folder(data)), devices.select("cpu" if cluster else wanted)
        named = suite if isinstance(suite, str) else Path(suite)
        loaded = load_suite(named, data=library.root, overrides=overrides, only=only, seeds=seeds)
        folder = to_path(out or Path("runs", loaded.name))
        return cls(
            suite=loaded,
            jobs=plan(loaded, folder, library, chosen),
            out=folder,
            library=library,
            device=chosen,
            spread=":" not in wanted,
            plugins=[file.resolve() for file in files],
            at_once=placement.jobs or 1,
            cluster=cluster,
        )

    @property
    def detached(self) -> bool:
        """Whether `run` returns before the jobs end."""
        return self.cluster is not None and not self.cluster.settings.wait

    def run(self, display: Display) -> bool:
        """Complete or submit every job, and say whether all went well."""
        where = "Slurm" if self.cluster else self.device
        log.info("%s: %d runs on %s, in %s", self.suite.name, len(self.jobs), where, self.out)
        if self.cluster:
            return self._submit(self.cluster)
        if self.at_once == 1:
            endings = execute_all(self.jobs, self.library, self.device, display)
        else:
            seats = share_out(self.at_once, self.device, spread=self.spread)
            log.info("%d at once, with %d threads each", self.at_once, seats[0].threads)
            endings = Pool(seats, self._surroundings(), display).complete(self.jobs)
        return all(ending == "finished" for ending in endings)

    def results(self) -> Results:
        """Return what the jobs' folders hold."""
        jobs = sorted(self.jobs, key=lambda job: (job.position, job.seed))
        return Results(run for job in jobs if (run := _stored(job)))

    def _submit(self, cluster: Cluster) -> bool:
        unfinished = self._unfinished(self.jobs)
        if unfinished:
            cluster.submit(unfinished, self._surroundings(), self.out)
        if self.detached:
            return True
        await_jobs(unfinished)
        left = self._unfinished(unfinished)
        for job in left:
            log.error("%s did not finish. `pacrobust status` shows its log.", job.title)
        return not left and all(run.status == "finished" for run in self.results().values())

    def _unfinished(self, jobs: list[Job]) -> list[Job]:
        # In the order of the runs, so that each one's data is read once.
        left = {
            job.folder
            for job in sorted(jobs, key=lambda job: job.position)
            if Trial(job, self.library, self.device, Display()).has_work()
        }
        return [job for job in jobs if job.folder in left]

    def _surroundings(self) -> Surroundings:
        return Surroundings.here(self.plugins, self.library.root, log.getEffectiveLevel())


def _stored(job: Job) -> Run | None:
    try:
        return read_run(job.folder) if (job.folder / FILE_NAME).exists() else None
    except InputError as error:
        warnings.warn(f"{job.title} is left out. {error}", stacklevel=2)
        return None


def bench(
    suite: Folder,
    *,
    out: Folder | None = None,
    data: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    only: str | Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    device: str | torch.device | None = None,
    plugins: Folder | Sequence[Folder] = (),
    jobs: int | None = None,
    executor: str = "local",
    slurm: Mapping[str, object] | None = None,
    progress: bool = True,
) -> Results:
    """Run a suite as `pacrobust bench` does, resuming what is unfinished.

    A run that fails or diverges is reported on stderr and has that `status`; the others go on.
    One that has saved nothing yet is absent from the results.

    Args:
        suite: A suite's name, or a TOML file.
        out: The output folder. The default is `runs/<suite>`.
        data: The data folder. The default is `PACROBUST_DATA`, then the user's cache folder.
        overrides: Values by dotted key, as `--set` gives them: `{"train.epochs": 10}`.
        only: Patterns of the runs to keep.
        seeds: Seeds in place of the suite's.
        device: Such as "cpu" or "cuda:1". The default is the fastest present.
        plugins: Python files with plugins that are not installed.
        jobs: How many runs go at once, each in a process of its own. The default is one, in this
            process; on Slurm, as many as it allows.
        executor: "local", or "slurm", which returns once the jobs are submitted.
        slurm: Slurm's options by the names of their flags: `{"partition": "gpu", "wait": True}`.
        progress: Whether to show progress on stderr.
    """
    placement = Placement.of(jobs, executor, slurm or {})
    with signals.interruptible(), showing(progress) as display:
        campaign = Campaign.prepare(
            suite,
            out=out,
            data=data,
            overrides=[Override(key, value) for key, value in (overrides or {}).items()],
            only=[only] if isinstance(only, str) else only,
            seeds=seeds,
            device=device,
            plugins=[plugins] if isinstance(plugins, str | os.PathLike) else plugins,
            placement=placement,
        )
        campaign.run(display)
    return campaign.results()
