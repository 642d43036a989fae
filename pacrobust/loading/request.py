"""Which weights to open, and under which settings."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import attrs
import torch

from pacrobust.config.layers import Override
from pacrobust.config.tables import Table, flatten, nest
from pacrobust.errors import InputError


@attrs.frozen
class Request:
    """Weights, and how to measure them.

    Attributes:
        path: A run's folder, or a weights file.
        weights: Which of the folder's weights, or of the file's.
        normalization: The text of `--normalization`.
        overrides: Changes to the run's table, or for a file the whole table.
        seed: Seeds the measurement. The default is the run's, or 0.
    """

    path: Path
    weights: str | None = None
    normalization: str | None = None
    overrides: Sequence[Override] = ()
    data: str | os.PathLike[str] | None = None
    device: str | torch.device | None = None
    seed: int | None = None

    def keys(self) -> set[str]:
        """Return the dotted key of every value that is set."""
        return {key for each in self.overrides for key, _ in flatten(nest(each.key, each.value))}

    def sets(self, *tables: str) -> list[str]:
        """Return the keys that are set at or below these dotted keys."""
        return sorted(key for key in self.keys() if _within(key, tables))

    def check_keys(self, used: Sequence[str], command: str) -> None:
        """Refuse a key that would change nothing."""
        for key in sorted(self.keys() - set(self.sets(*used))):
            raise InputError(f"`{command}` does not use {key}. It uses {', '.join(used)}.")

    def applied_to(self, table: Table) -> Table:
        """Return a run's table with the overrides."""
        return functools.reduce(lambda below, each: each.applied_to(below), self.overrides, table)


def _within(key: str, tables: Sequence[str]) -> bool:
    return any(key == table or key.startswith(f"{table}.") for table in tables)
