"""Expanding a run's `grid` into the product of its lists."""

import itertools
import math
from collections.abc import Iterator, Mapping

from pacrobust.config.describe import to_toml
from pacrobust.config.layers import Override
from pacrobust.config.tables import Table, flatten
from pacrobust.errors import InputError

MAX_RUNS = 10_000


def expand(name: str, table: Table, grid: Table) -> Iterator[tuple[str, Table]]:
    """Yield a name and a table for each point of the grid; an empty grid has one point."""
    axes = dict(flatten(grid))
    for key, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"grid.{key} must list at least one value, not {values!r}.")
    if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(f"The grid has {count:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
    short = [key.rpartition(".")[2] for key in axes]
    labels = short if len(set(short)) == len(short) else list(axes)
    for point in itertools.product(*axes.values()):
        changed = table
        # A component must be chosen before its options are set.
        for key, value in sorted(zip(axes, point, strict=True), key=lambda p: p[0].count(".")):
            changed = Override(key, value).applied_to(changed)
        suffix = "".join(f"-{k}={_format(v)}" for k, v in zip(labels, point, strict=True))
        yield name + suffix, changed


def _format(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(
            _format(v) if k == "name" else f"{k}={_format(v)}" for k, v in value.items()
        )
    if isinstance(value, list):
        return ",".join(map(_format, value)) or "none"
    return value if isinstance(value, str) else to_toml(value)
