"""`pacrobust.bench`: a suite from Python."""

import os
from collections.abc import Mapping, Sequence

import torch

from pacrobust.config.cluster import Placement
from pacrobust.config.layers import Override
from pacrobust.core import signals
from pacrobust.core.display import showing
from pacrobust.results.loading import Results
from pacrobust.suites.suite_run import Folder, SuiteRun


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
        suite_run = SuiteRun.prepare(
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
        suite_run.run(display)
    return suite_run.results()
