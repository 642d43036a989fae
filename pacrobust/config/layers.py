"""Overriding one table of a run with another, which needs to know what the keys mean."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from pacrobust.config.settings import RunConfig
from pacrobust.config.structure import DEFAULT, KIND, fields_of
from pacrobust.config.tables import Table, locate, merge, nest
from pacrobust.discovery.index import index
from pacrobust.errors import InputError


@attrs.frozen
class Override:
    """One `--set KEY=VALUE`."""

    key: str
    value: Any

    @classmethod
    def parse(cls, text: str) -> "Override":
        """Read the value as TOML, or else as bare text."""
        key, equals, typed = (part.strip() for part in text.partition("="))
        if not equals or not key or not typed:
            raise InputError(f"--set needs KEY=VALUE, such as train.epochs=10, not '{text}'.")
        try:
            (value,) = tomllib.loads(f"value = {typed}").values()
        except ValueError as error:
            if typed[0] in "[{":
                raise InputError(
                    f"--set {text} is not valid TOML: {error}\n"
                    """Quote it for the shell, as in --set 'evaluate.attacks=["pgd", "apgd"]'."""
                ) from None
            value = typed
        return cls(key, locate(value, Path()))

    def applied_to(self, table: Table) -> Table:
        """Return a run's table with this value set."""
        return overlay(table, nest(self.key, self.value))


def overlay(below: Table, above: Table) -> Table:
    """Merge `above` into `below`.

    A table without `name` holds options of the default component. Its name is filled in first,
    so that those options go when `above` names another component.
    """
    merged: Table = merge(_with_names(RunConfig, below), above)
    return merged


def keys_of(table: Table) -> set[str]:
    """Return every dotted key that a run with this table has, given or not."""
    return _keys(RunConfig, table)


def _keys(cls: type, table: object) -> set[str]:
    keys = {"name"} if hasattr(cls, "component_kind") else set()
    for name, field in fields_of(cls).items():
        keys.add(name)
        inner, value = _inside(field, table.get(name) if isinstance(table, Mapping) else None)
        if inner is not None:
            keys |= {f"{name}.{key}" for key in _keys(inner, value)}
    return keys


def _with_names(cls: type, table: Mapping[str, Any]) -> Table:
    named = dict(table)
    for name, field in fields_of(cls).items():
        if isinstance(table.get(name), Mapping):
            inner, value = _inside(field, table[name])
            if inner is not None:
                named[name] = _with_names(inner, value)
    return named


def _inside(field: "attrs.Attribute[Any]", value: Any) -> tuple[type | None, Any]:
    """Return the class behind a field, if it has one, and its table with the defaults' name."""
    if KIND not in field.metadata:
        return (field.type if field.type and attrs.has(field.type) else None), value
    default = field.metadata[DEFAULT]
    if isinstance(default, list):
        return None, value
    if isinstance(default, str | Mapping):
        value = default if value is None else merge(default, value)
    name = value.get("name") if isinstance(value, Mapping) else value
    if not isinstance(name, str) or (default is None and value == "none"):
        return None, value
    return index().load(field.metadata[KIND], name), value
