"""Plain TOML tables: merging them, and addressing them by dotted keys."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pacrobust.discovery.offer import canonical

Table = dict[str, Any]


class Located(str):
    """A string that remembers the folder it is relative to, should it turn out to be a path."""

    folder: Path

    def __new__(cls, text: str, folder: Path = Path()) -> Self:
        located = super().__new__(cls, text)
        located.folder = folder
        return located


def locate(value: Any, folder: Path) -> Any:
    """Mark every string in a parsed file with the folder that its paths start from."""
    if isinstance(value, Mapping):
        return {key: locate(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [locate(item, folder) for item in value]
    return Located(value, folder) if isinstance(value, str) else value


def merge(base: Any, change: Any) -> Any:
    """Merge key by key. Naming a different component replaces the earlier one's options."""
    if isinstance(base, str) and isinstance(change, Mapping):
        base = {"name": base}
    if not isinstance(base, Mapping):
        return change
    if isinstance(change, str):
        return {**base, "name": change} if "name" not in base or _same(base, change) else change
    if not isinstance(change, Mapping):
        return change
    if "name" in base and "name" in change and not _same(base, change["name"]):
        return dict(change)
    return {**base, **{key: merge(base.get(key), item) for key, item in change.items()}}


def nest(key: str, value: Any) -> Table:
    """Turn "a.b" and a value into {"a": {"b": value}}."""
    head, _, rest = key.partition(".")
    return {head: nest(rest, value) if rest else value}


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every value that is no table, under its dotted key."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _same(table: Mapping[str, Any], name: object) -> bool:
    return canonical(str(table["name"])) == canonical(str(name))
