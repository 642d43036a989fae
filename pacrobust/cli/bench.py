"""`pacrobust bench` and `pacrobust download`."""

from pathlib import Path
from typing import Annotated

import typer

from pacrobust.cli import flags
from pacrobust.cli.failures import RUN_FAILED, explained
from pacrobust.config.layers import Override
from pacrobust.errors import InputError

commands = typer.Typer()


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
        str | None, typer.Option(metavar="0,1", help="Seeds in place of the suite's.")
    ] = None,
    device: flags.Device = "auto",
    plugin: flags.Plugin = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and estimate their time and disk.")
    ] = False,
) -> None:
    """Train, score and probe every run of a suite. The same command resumes."""
    overrides, chosen_seeds = [Override.parse(text) for text in set_ or ()], _seeds(seeds)
    from pacrobust.report.summary import summarize
    from pacrobust.runner.display import showing
    from pacrobust.runner.forecast import forecast
    from pacrobust.runner.suite import Campaign

    flags.load_plugins(plugin)
    with showing() as display:
        campaign = Campaign.prepare(
            suite,
            out=out,
            data=data,
            overrides=overrides,
            only=only or (),
            seeds=chosen_seeds,
            device=device,
        )
        endings = [] if dry_run else campaign.run(display)
        text = forecast(campaign, display) if dry_run else summarize(campaign.results().values())
    print(text)
    if any(ending != "finished" for ending in endings):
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
    from pacrobust.runner.display import showing
    from pacrobust.runner.fetching import fetch

    flags.load_plugins(plugin)
    with showing():
        lines = fetch(suite, data, [Override.parse(text) for text in set_ or ()], only or ())
    print("\n".join(lines))


def _seeds(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(seed) for seed in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--seeds takes whole numbers, such as 0,1,2, not '{text}'.") from None
