"""An attack as it is stored beside its results, so that a report needs no plugin to read it."""

from collections.abc import Mapping
from typing import Any

from pacrobust.config.describe import to_table

GIVES_LOSS = "gives_loss"
_UNMARKED_WITHOUT_LOSS = "autoattack"  # format 1 stores it without the key


def attack_table(attack: Any) -> dict[str, Any]:
    """Return an attack's name and options, and its trait `gives_loss` unless that is implied."""
    table: dict[str, Any] = to_table(attack)
    implied = gives_loss(table) == attack.gives_loss
    return table if implied else table | {GIVES_LOSS: attack.gives_loss}


def gives_loss(stored: object) -> bool:
    """Say whether the loss at an attack's points is a robust loss, from its table or its name."""
    table = stored if isinstance(stored, Mapping) else {"name": stored}
    name = str(table.get("name")).rpartition(":")[2]
    return bool(table.get(GIVES_LOSS, name != _UNMARKED_WITHOUT_LOSS))
