"""`pacrobust bench` and `pacrobust download`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pacrobust.cli import flags
from pacrobust.cli.failures import RUN_FAILED, explained
from pacrobust.config.cluster import Placement, SlurmSettings
from pacrobust.config.layers import Override
from pacrobust.config.structure import HELP, fields_of
from pacrobust.errors import InputError

if TYPE_CHECKING:
    from pacrobust.results.loading import Results

commands = typer.Typer()


def _slurm_flag(name: str, metavar: str | None = None) -> Any:
    doc = fields_of(SlurmSettings)[name].metadata[HELP]
    return typer.Option(f"--{name}", metavar=metavar, help=f"Slurm: {doc}", show_default=False)


@commands.command()
@explained
def bench(
    suite: flags.Suite,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The output folder. Default: runs/<suite>.")
    ] = None,
    data: flags.Data = None,
    set_: flags.Set = None,
    only: flags.Only = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="0,1", help="Seeds to run instead of the suite's.")
    ] = None,
    device: flags.Device = "auto",
    plugin: flags.Plugin = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs; estimate time and disk space.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", help="Runs in parallel. Default: 1; on Slurm, no limit."),
    ] = None,
    executor: Annotated[
        str, typer.Option(metavar="local|slurm", help="Run locally, or as a Slurm job array.")
    ] = "local",
    partition: Annotated[str | None, _slurm_flag("partition", "NAME")] = None,
    account: Annotated[str | None, _slurm_flag("account", "NAME")] = None,
    qos: Annotated[str | None, _slurm_flag("qos", "NAME")] = None,
    time: Annotated[str | None, _slurm_flag("time", "LIMIT")] = None,
    gpus: Annotated[str | None, _slurm_flag("gpus", "N")] = None,
    cpus: Annotated[int | None, _slurm_flag("cpus", "N")] = None,
    memory: Annotated[str | None, _slurm_flag("memory", "SIZE")] = None,
    setup: Annotated[list[str] | None, _slurm_flag("setup", "LINE")] = None,
    sbatch: Annotated[list[str] | None, _slurm_flag("sbatch", "FLAG[=VALUE]")] = None,
    requeues: Annotated[int | None, _slurm_flag("requeues", "N")] = None,
    wait: Annotated[bool, _slurm_flag("wait")] = False,
) -> None:
    """Train, evaluate and probe every run of a suite. Repeat the command to resume."""
    overrides, chosen_seeds = [Override.parse(text) for text in set_ or ()], _seeds(seeds)
    slurm = {
        **{"partition": partition, "account": account, "qos": qos, "time": time},
        **{"gpus": gpus, "cpus": cpus, "memory": memory, "setup": setup, "sbatch": sbatch},
        **{"requeues": requeues, "wait": wait or None},
    }
    placement = Placement.of(jobs, executor, {k: v for k, v in slurm.items() if v is not None})
    from pacrobust.core.display import showing
    from pacrobust.suites.dry_run import forecast
    from pacrobust.suites.suite_run import SuiteRun

    with showing() as progress:
        suite_run = SuiteRun.prepare(
            suite,
            out=out,
            data=data,
            overrides=overrides,
            only=only or (),
            seeds=chosen_seeds,
            device=device,
            plugins=plugin or (),
            placement=placement,
        )
        well = dry_run or suite_run.run(progress)
        if dry_run:
            text = forecast(suite_run, progress)
        elif suite_run.detached:
            text = f"To follow the runs: pacrobust status {shlex.quote(str(suite_run.out))}"
        else:
            text = _summary(suite_run.results())
    print(text)
    if not well:
        raise typer.Exit(RUN_FAILED)


@commands.command()
@explained
def download(
    suite: flags.Suite,
    data: flags.Data = None,
    set_: flags.Set = None,
    only: flags.Only = None,
    plugin: flags.Plugin = None,
) -> None:
    """Fetch a suite's datasets and pretrained weights, for nodes without internet."""
    from pacrobust.core.display import showing
    from pacrobust.suites.downloads import fetch

    flags.load_plugins(plugin)
    with showing():
        lines = fetch(suite, data, [Override.parse(text) for text in set_ or ()], only or ())
    print("\n".join(lines))


def _summary(results: "Results") -> str:
    from pacrobust.report.summary import summarize
    from pacrobust.results.run import describe_certificates

    trained = [run for run in results.values() if run.epochs.rows or not run.certificates]
    parts = [summarize(trained) if trained else "", describe_certificates(results.values())]
    return "\n\n".join(filter(None, parts))


def _seeds(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(seed) for seed in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--seeds takes whole numbers, such as 0,1,2, not '{text}'.") from None
