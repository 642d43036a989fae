"""Noticing a flag that takes one value and is given several."""

import itertools
from typing import Any

import typer
from typer.core import TyperGroup


class RepeatAwareGroup(TyperGroup):
    """The parser keeps a flag's last value, which scripts use to override an earlier one."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        words = [part for word in rest for part in word.split("=", word.startswith("--"))]
        for option in command.params if command else ():
            given = [value for flag, value in itertools.pairwise(words) if flag in option.opts]
            if len(set(given)) < 2 or option.multiple or getattr(option, "is_flag", True):
                continue
            text = f"{option.opts[0]} takes one value, and is given {' and '.join(given)}."
            if option.name == "radius":
                raise typer.BadParameter(f"{text} Run the command once for each.")
            typer.echo(f"warning: {text} Only the last is used.", err=True)
        return name, command, rest
