"""Whether a folder holds the run that is asked for: what decides the trained weights."""

import contextlib
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from pacrobust.config.describe import to_table, to_toml, walk
from pacrobust.config.settings import RunConfig
from pacrobust.config.structure import build
from pacrobust.config.tables import flatten
from pacrobust.core.splits import Splits
from pacrobust.errors import InputError, MissingDataError
from pacrobust.results.run import Run

_TRAINING_TABLES = ("dataset", "model", "method", "threat", "train")


def resolved(config: RunConfig, splits: Splits, precision: str) -> RunConfig:
    """Fill in the two training settings whose defaults depend on the data and the hardware."""
    train = config.train
    return attrs.evolve(
        config,
        train=attrs.evolve(
            train,
            augment=splits.data.augment if train.augment is None else train.augment,
            precision=precision if train.precision == "auto" else train.precision,  # type: ignore[arg-type]
        ),
    )


def file_fingerprints(config: RunConfig) -> dict[str, str]:
    """Hash the files that the model's and the method's options name. Each must exist."""
    found: dict[str, str] = {}
    for table in ("model", "method"):
        for key, value in walk(getattr(config, table), table):
            if isinstance(value, Path):
                if not value.exists():
                    raise MissingDataError(f"{key} names {value}, which does not exist.")
                found[key] = found.get(key, "") + _digest(value)
    return found


def check_same(folder: Path, stored: Run, config: RunConfig, data: Mapping[str, str]) -> None:
    """Refuse a folder that was trained under other settings or on other data."""
    before: Mapping[str, Any] = stored.config
    # Building it again fills in the options that a later release added.
    with contextlib.suppress(InputError):
        training = {key: before[key] for key in _TRAINING_TABLES}
        before = to_table(build(RunConfig, training), whole=True)
    paths = {key for key, value in walk(config) if isinstance(value, Path)}
    old, new = _training_keys(before), _training_keys(to_table(config, whole=True))
    lines = [
        f"  {key}: {_spell(old.get(key))} there, {_spell(new.get(key))} now"
        for key in {**old, **new}
        if old.get(key) != new.get(key) and not (key in paths and key in old)
    ]
    if not lines:
        held = stored.provenance["fingerprints"]
        lines = [f"  the data of `{k}`" for k in {**held, **data} if held.get(k) != data.get(k)]
        sizes = stored.config["evaluate"].get("validation"), config.evaluate.validation
        if lines and sizes[0] != sizes[1]:
            lines.append(f"  evaluate.validation: {_spell(sizes[0])} there, {_spell(sizes[1])} now")
    if lines:
        raise InputError(
            f"{folder} holds a run that was trained differently:\n" + "\n".join(lines) + "\n"
            "Use another --out, go back to those settings, or move the folder away."
        )


def _training_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    keys = dict(flatten({name: table[name] for name in _TRAINING_TABLES}))
    keys.pop("train.keep", None)
    return keys


def _spell(value: object) -> str:
    return "unset" if value is None else to_toml(value)


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        inside = file.relative_to(path)
        if file.is_file() and not any(part.startswith(".") for part in inside.parts):
            with file.open("rb") as content:
                digest.update(inside.as_posix().encode())
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]
