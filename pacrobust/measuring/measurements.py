"""Taking one measurement, and finding its rows in a run."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray

from pacrobust.config.describe import label_of, name_of, to_table, unused_label
from pacrobust.config.structure import fields_of
from pacrobust.core import device as devices
from pacrobust.core.measurement import Measurement
from pacrobust.core.precision import true_float32
from pacrobust.core.snapshot import Snapshot
from pacrobust.errors import InputError, PacrobustError
from pacrobust.results.attacks import attack_table
from pacrobust.results.measurement import OWN_COLUMNS, Measured, Output
from pacrobust.results.run import Run


@attrs.frozen(eq=False)
class Taken:
    """A measurement's checked outputs at one snapshot, and the names of its vectors' entries.

    Attributes:
        held_out: The images that it read besides the training split.
    """

    values: dict[str, NDArray[np.float64]]
    ticks: dict[str, list[str]]
    seconds: float
    held_out: tuple[str, ...] = ()


def check_measurements(measurements: Sequence[Measurement]) -> None:
    """Refuse, before any training, what could not be stored."""
    tables = [table_of(each) for each in measurements]
    for each, table in zip(measurements, tables, strict=True):
        title, outputs = f"The measurement '{name_of(each)}'", each.outputs
        declared = isinstance(outputs, tuple | list) and all(isinstance(o, Output) for o in outputs)
        if not (declared and outputs):
            raise InputError(f'{title} must declare outputs = (pacrobust.Output("name"), ...).')
        names = [*OWN_COLUMNS, *(output.name for output in outputs)]
        for name in names:
            if not isinstance(name, str) or not name.strip(".") or names.count(name) > 1:
                raise InputError(
                    f"{title} cannot have the output {name!r}. Give each output a name of its own, "
                    f"other than {', '.join(OWN_COLUMNS)}."
                )
        if tables.count(table) > 1:
            raise InputError(f"{title} is listed twice with the same options. Remove one.")


def table_of(measurement: Measurement) -> dict[str, Any]:
    """Return the name and the options that a measurement's numbers depend on."""
    return {key: value for key, value in to_table(measurement).items() if key != "every"}


def take(measurement: Measurement, snapshot: Snapshot) -> Taken:
    """Measure a private copy of the snapshot in float32, and leave all generators as they were."""
    started, label, device = time.perf_counter(), _label(measurement), snapshot.network.device
    with (
        torch.enable_grad(),
        true_float32(device),
        snapshot.streams.as_global("measurement", label, snapshot.step, "global"),
    ):
        private = snapshot.private_copy(label)
        returned = measurement.measure(private)
    declared = [output.name for output in measurement.outputs]
    if not isinstance(returned, Mapping) or set(returned) != set(declared):
        found = list(returned) if isinstance(returned, Mapping) else f"a {type(returned).__name__}"
        raise PacrobustError(f"It returned {found}, but must return a dict with keys {declared}.")
    values = {
        output.name: _numbers(output, returned[output.name]) for output in measurement.outputs
    }
    ticks = {k: list(map(str, v)) for k, v in returned.items() if isinstance(v, Mapping)}
    devices.synchronize(device)
    return Taken(values, ticks, time.perf_counter() - started, private.held_out)


def rows_of(run: Run, measurement: Measurement) -> Measured:
    """Return what a run holds of this measurement under these options, which may be nothing."""
    held = (rows for rows in run.measurements.values() if _is_of(rows, measurement))
    return next(held, Measured(table_of(measurement), tuple(measurement.outputs)))


def add_row(rows: Measured, measurement: Measurement, snapshot: Snapshot, taken: Taken) -> None:
    """Enter a measurement in its place. A vector's entries must be those of the earlier rows."""
    for name, value in taken.values.items():
        if name in rows and (
            rows[name].shape[1:] != value.shape or rows.ticks.get(name) != taken.ticks.get(name)
        ):
            raise PacrobustError(
                f"The entries of '{name}' differ from those of an earlier epoch. Return the same "
                "ones each time, with NaN for any that is missing."
            )
    if taken.held_out or not rows.rows:
        rows.held_out = tuple(sorted({*(rows.held_out or ()), *taken.held_out}))
    place = {"epoch": snapshot.epoch or 0, "step": snapshot.step, "seconds": taken.seconds}
    rows.append({**place, **taken.values}, {"attack": attack_table(snapshot.attack)})
    rows.select(np.argsort(rows["epoch"]))
    rows.ticks |= taken.ticks
    rows.outputs = tuple({o.name: o for o in (*rows.outputs, *measurement.outputs)}.values())


def labelled(run: Run, measurements: Sequence[Measurement], *new: Measured) -> dict[str, Measured]:
    """Key a run's rows, and any new ones, by name; by name and options if the name is repeated.

    Rows taken under options that are no longer asked for give way, so that a name never leads to
    numbers from other settings than the run's.
    """
    names, others = list(map(_name, measurements)), dict(run.measurements)
    keyed: dict[str, Measured | None] = {}
    for name, each in zip(names, measurements, strict=True):
        rows = next((r for r in (*others.values(), *new) if _is_of(r, each)), None)
        keyed[unused_label(name if names.count(name) == 1 else _label(each), keyed)] = rows
        others = {label: other for label, other in others.items() if other is not rows}
    for label, rows in others.items():
        keyed[unused_label(label, keyed)] = rows
    return {label: rows for label, rows in keyed.items() if rows is not None}


def _name(measurement: Measurement) -> str:
    """A class that was never registered goes by its own name, without its module's."""
    return name_of(measurement).removeprefix(f"{type(measurement).__module__}.")


def _label(measurement: Measurement) -> str:
    """Name a measurement by its options. How often it is taken changes none of its numbers."""
    usual: Any = fields_of(type(measurement))["every"].default
    return label_of(attrs.evolve(measurement, every=usual))


def _is_of(rows: Measured, measurement: Measurement) -> bool:
    """A stored table lacks the options that the plugin has gained since, at their defaults."""
    stored, table, fields = rows.table, table_of(measurement), fields_of(type(measurement))
    return all(table.get(key) == value for key, value in stored.items()) and all(
        getattr(measurement, key) == fields[key].default for key in table.keys() - stored.keys()
    )


def _numbers(output: Output, value: Any) -> NDArray[np.float64]:
    def plain(each: Any) -> Any:
        return each.tolist() if isinstance(each, torch.Tensor) else each

    entries = list(value.values()) if isinstance(value, Mapping) else plain(value)
    numbers = np.array(list(map(plain, entries)) if isinstance(entries, list | tuple) else entries)
    if numbers.dtype.kind not in "biuf" or numbers.ndim != bool(output.axis) or not numbers.size:
        wanted = f"one number for each {output.axis}" if output.axis else "one number"
        raise PacrobustError(
            f"Its output '{output.name}' must be {wanted}, not a {type(value).__name__} of shape "
            f"{numbers.shape}. A vector is declared with Output(..., axis=...)."
        )
    return numbers.astype(np.float64)
