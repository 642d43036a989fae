"""Running a whole suite."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import torch

from pacrobust.config.layers import Override
from pacrobust.config.suite import Suite, load_suite
from pacrobust.core import device as devices
from pacrobust.results.loading import Results
from pacrobust.results.run import Status
from pacrobust.results.store import FILE_NAME, read_run
from pacrobust.runner.display import Display, showing
from pacrobust.runner.execution import execute
from pacrobust.runner.library import Library, data_folder
from pacrobust.runner.plan import Job, plan

log = logging.getLogger("pacrobust")

Folder = str | os.PathLike[str]


@attrs.frozen(eq=False)
class Campaign:
    """A suite's checked jobs, with where they run."""

    suite: Suite
    jobs: list[Job]
    out: Path
    library: Library
    device: torch.device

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
    ) -> "Campaign":
        """Read and check a suite, its data and its output folder."""
        library, chosen = Library(data_folder(data)), devices.select(device)
        named = suite if isinstance(suite, str) else Path(suite)
        loaded = load_suite(named, data=library.root, overrides=overrides, only=only, seeds=seeds)
        folder = Path(out or Path("runs", loaded.name)).expanduser().absolute()
        return cls(loaded, plan(loaded, folder, library, chosen), folder, library, chosen)

    def run(self, display: Display) -> list[Status]:
        """Complete every job, and return how each ended."""
        log.info("%s: %d runs on %s, in %s", self.suite.name, len(self.jobs), self.device, self.out)
        return [execute(job, self.library, self.device, display) for job in self.jobs]

    def results(self) -> Results:
        """Return what the jobs' folders hold."""
        jobs = sorted(self.jobs, key=lambda job: (job.position, job.seed))
        return Results(read_run(job.folder) for job in jobs if (job.folder / FILE_NAME).exists())


def bench(
    suite: Folder,
    *,
    out: Folder | None = None,
    data: Folder | None = None,
    overrides: Mapping[str, object] | None = None,
    only: str | Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    device: str | torch.device | None = None,
    progress: bool = True,
) -> Results:
    """Run a suite as `pacrobust bench` does, resuming what is unfinished.

    A run that fails or diverges is reported on stderr and has that `status`; the others go on.

    Args:
        suite: A suite's name, or a TOML file.
        out: The output folder. The default is `runs/<suite>`.
        data: The data folder. The default is `PACROBUST_DATA`, then the user's cache folder.
        overrides: Values by dotted key, as `--set` gives them: `{"train.epochs": 10}`.
        only: Patterns of the runs to keep.
        seeds: Seeds in place of the suite's.
        device: Such as "cpu" or "cuda:1". The default is the fastest present.
        progress: Whether to show progress on stderr.
    """
    with showing(progress) as display:
        campaign = Campaign.prepare(
            suite,
            out=out,
            data=data,
            overrides=[Override(key, value) for key, value in (overrides or {}).items()],
            only=[only] if isinstance(only, str) else only,
            seeds=seeds,
            device=device,
        )
        campaign.run(display)
    return campaign.results()
