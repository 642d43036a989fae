"""`pacrobust plugin new` and `pacrobust plugin check`."""

import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from pacrobust.cli import flags
from pacrobust.cli.failures import RUN_FAILED, explained
from pacrobust.cli.scaffold import write_package
from pacrobust.config.layers import Override
from pacrobust.errors import InputError
from pacrobust.hookspecs import KINDS

commands = typer.Typer()
_plugin = typer.Typer(no_args_is_help=True, help="Create a plugin, or check one.")
commands.add_typer(_plugin, name="plugin")


@_plugin.command()
@explained
def new(
    name: Annotated[str, typer.Argument(help="What suite files will call the component.")],
    kind: Annotated[str, typer.Option(help=f"One of: {', '.join(KINDS)}.")] = "method",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder. Default: pacrobust-<name>.")
    ] = None,
) -> None:
    """Write a package with one working component and its tests."""
    folder, distribution = write_package(name, kind, out)
    path = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    print(
        f"Wrote {folder}. Next:\n\n"
        f"    pip install -e {path}\n"
        f"    pacrobust plugin check {distribution}\n"
        f"    pytest {path}"
    )


@_plugin.command()
@explained
def check(
    name: Annotated[
        str, typer.Argument(help="A distribution, a component's name, FILE.py or SUITE.toml.")
    ],
    set_: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Set an option of each component that has it."
        ),
    ] = None,
    data: flags.Data = None,
    shape: Annotated[
        str | None,
        typer.Option(
            metavar="C,H,W,K", help="The test data's channels, height, width and classes."
        ),
    ] = None,
    device: flags.Device = "cpu",
    plugin: flags.Plugin = None,
) -> None:
    """Test each component against its interface, offline. A failure exits with 1."""
    overrides, sizes = [Override.parse(text) for text in set_ or ()], _sizes(shape)
    from pacrobust.core.data import Spec
    from pacrobust.testing.selection import check_named

    flags.load_plugins(plugin)
    counts: Counter[str] = Counter()
    spec = Spec(**sizes) if sizes else None
    for report in check_named(name, overrides, data=data, spec=spec, device=device):
        print(report, flush=True)
        counts.update(verdict.outcome for verdict in report.verdicts)
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped")))
    if counts["failed"]:
        raise typer.Exit(RUN_FAILED)


def _sizes(text: str | None) -> dict[str, int]:
    if text is None:
        return {}
    if not re.fullmatch(r"([1-9]\d{0,3},){3}([2-9]|[1-9]\d{1,4})", text):
        raise InputError(
            f"--shape takes channels, height, width and classes, such as 1,28,28,10, not '{text}'."
        )
    sizes = map(int, text.split(","))
    return dict(zip(("channels", "height", "width", "classes"), sizes, strict=True))
