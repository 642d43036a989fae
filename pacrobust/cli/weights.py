"""The commands on one set of weights."""

import typer

from pacrobust.cli import evaluate, probe

commands = typer.Typer()
for module in (evaluate, probe):
    commands.add_typer(module.commands)
