"""`pacrobust transfer`."""

from typing import Annotated

import typer

from pacrobust.cli import flags
from pacrobust.cli.failures import explained
from pacrobust.cli.reports import Folders
from pacrobust.config.layers import Override
from pacrobust.config.norms import SYMBOLS

commands = typer.Typer()


@commands.command()
@explained
def transfer(
    folders: Folders,
    attack: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A name or TOML table. Default: PGD-20."),
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="best, last, best_ema or last_ema. Default: best, if all have it."
        ),
    ] = None,
    norm: Annotated[
        str | None,
        typer.Option(metavar="|".join(SYMBOLS), help="The threat's norm. Default: the runs'."),
    ] = None,
    radius: Annotated[
        str | None, typer.Option(metavar="R", help="The perturbation radius ε. Default: the runs'.")
    ] = None,
    data: flags.Data = None,
    device: flags.Device = "auto",
    plugin: flags.Plugin = None,
) -> None:
    """Judge each run on the other runs' adversarial examples, and save the matrix."""
    chosen = Override.parse(f"attack={attack}").value if attack else None
    from pacrobust.api.transfer import transfer as fill
    from pacrobust.report import transfer as matrices
    from pacrobust.report.formats import to_text, wrap
    from pacrobust.report.sections.transfer import LISTING
    from pacrobust.report.study import Study

    results = fill(
        *folders,
        attack=chosen,
        weights=weights,
        norm=norm,
        radius=radius,
        data=data,
        device=device,
        plugins=plugin or (),
    )
    study = Study.of(results.values())
    blocks = [to_text(table) for table in LISTING.tables(study)]
    blocks += [wrap(f"warning: {text}") for text in matrices.warnings(study)]
    print("\n\n".join([*blocks, "`pacrobust report` draws this as a heat map."]))
