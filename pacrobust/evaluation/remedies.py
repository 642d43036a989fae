"""What a score has tried against gradient masking, read from its stored attacks."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pacrobust.core.interfaces import Attack
from pacrobust.discovery.index import index
from pacrobust.errors import PacrobustError
from pacrobust.results.outcomes import Outcome

Table = dict[str, Any]

_REMEDIES = {
    "ensemble": "`ensemble`, which also searches without gradients",
    "bpda": "`bpda`, which passes gradients straight through",
    "transfer": "`transfer` from a model without the defence",
}


def layers_of(outcome: Outcome) -> list[Table]:
    """Return the table of an outcome's attack, and then that of each wrapper's `base`.

    A baseline's `base` is left out: that of `transfer` never sees the model.
    """
    tables = [json.loads(outcome.attack or "{}")]
    while isinstance(base := tables[-1].get("base"), dict) and not _is_weak(tables[-1]):
        tables.append(base)
    return tables


def class_of(table: Table) -> type[Attack] | None:
    """Return a stored attack's class, unless it has no registered name or its plugin is gone."""
    try:
        found: type[Attack] = index().load("attack", table.get("name", ""))
    except PacrobustError:
        return None
    return found


def is_baseline(outcome: Outcome) -> bool:
    """Say whether an outcome's attack, inside any wrappers, is weak by design."""
    return _is_weak(layers_of(outcome)[-1])


def advice(outcomes: Iterable[Outcome]) -> str:
    """Return a sentence that names the remedies which none of these attacks holds."""
    tried = set(_names(outcomes))
    left = [text for name, text in _REMEDIES.items() if name not in tried]
    if not left:
        return (
            "Robust accuracy may still be too high, and every built-in remedy has been tried. "
            "Write an attack for this defence."
        )
    return f"Robust accuracy is probably too high; add {', or '.join(left)}."


def _is_weak(table: Table) -> bool:
    return getattr(class_of(table), "is_baseline", False)


def _names(outcomes: Iterable[Outcome]) -> Iterator[str]:
    for outcome in outcomes:
        for table in layers_of(outcome):
            yield str(table.get("name")).rpartition(":")[2]
