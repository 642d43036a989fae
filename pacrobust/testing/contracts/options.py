"""What every component must do: be the same after a trip through a stored config."""

import json
from typing import Any

from pacrobust.config.describe import to_table
from pacrobust.config.structure import build, fields_of
from pacrobust.discovery.offer import check_component
from pacrobust.errors import InputError
from pacrobust.testing.case import Case, Checks
from pacrobust.testing.verdicts import FaultError

_REMEDY = (
    "Make each option a number, text, a Path, a tuple of those or a registered component, with a "
    "default of its annotated type. Only an option whose default is None may be None."
)


def _options(case: Case[Any]) -> None:
    component = case.subject
    cls = check_component(component.component_kind, type(component))
    table = {key: value for key, value in to_table(component).items() if key != "name"}
    try:
        rebuilt = build(cls, json.loads(json.dumps(table, allow_nan=False)))
    except (TypeError, ValueError) as error:
        stage = "read back from" if isinstance(error, InputError) else "written to"
        raise FaultError(
            f"Its options cannot be {stage} a run's config: {error}\n{_REMEDY}"
        ) from error
    for name in fields_of(cls):
        before, after = getattr(component, name), getattr(rebuilt, name)
        # A relative path comes back as the absolute one that it meant.
        if before != after and to_table(before, _absolute) != to_table(after, _absolute):
            raise FaultError(
                f"The option {name} = {before!r} comes back from a run's config as {after!r}. "
                f"{_REMEDY}"
            )


def _absolute(path: Any) -> object:
    return path.expanduser().absolute()


CHECKS: Checks[Any] = {"options": _options}
