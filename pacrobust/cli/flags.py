"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from pacrobust.discovery.index import index

Suite = Annotated[
    str, typer.Option("--suite", metavar="NAME|FILE", help="A suite's name, or a TOML file.")
]
Data = Annotated[
    Path | None,
    typer.Option(
        "--data",
        metavar="DIR",
        help="A dataset's folder or its parent. Default: PACROBUST_DATA, then the user's cache.",
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a setting, such as train.lr=0.05, in every run that has it.",
    ),
]
Only = Annotated[
    list[str] | None,
    typer.Option("--only", metavar="GLOB", help="Only the runs whose names match."),
]
Device = Annotated[
    str, typer.Option("--device", metavar="D", help="auto, cpu, cuda, cuda:1, mps and so on.")
]
Plugin = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="Load a plugin that is not installed."),
]


def load_plugins(files: list[Path] | None) -> None:
    """Add the plugins that `--plugin` names."""
    for file in files or ():
        index().add_file(file)
