"""Building settings and components from tables, with errors that name the key."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import attrs
import cattrs

from pacrobust.config.values import converter
from pacrobust.discovery.index import index
from pacrobust.errors import InputError, explain, suggest

HELP = "pacrobust.help"
KIND = "pacrobust.kind"
DEFAULT = "pacrobust.default"
OMIT = "pacrobust.omit_if_default"

T = TypeVar("T")


class KeyedError(InputError):
    """A mistake at one dotted key."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


@contextlib.contextmanager
def at_key(key: str) -> Iterator[None]:
    """Prefix any error raised inside with `key`. The original stays its `__cause__`."""
    try:
        yield
    except KeyedError as error:
        raise KeyedError(f"{key}.{error.key}", error.problem) from error.__cause__
    except (ValueError, TypeError, cattrs.StructureHandlerNotFoundError) as error:
        # Plugins' own attrs validators raise the first two.
        raise KeyedError(key, str(error.args[0]) if error.args else repr(error)) from error
    except (Exception, SystemExit) as error:
        raise KeyedError(key, f"{explain(error)}\nCorrect that component's options.") from error


def fields_of(cls: type) -> Mapping[str, "attrs.Attribute[Any]"]:
    """Return a class's options by name, with their annotations resolved."""
    fields = attrs.fields(attrs.resolve_types(cls))
    return {field.name: field for field in fields if field.init}


def build(cls: type[T], table: object) -> T:
    """Return an instance of an attrs class from a table of its options."""
    if isinstance(table, cls):
        return table
    if not isinstance(table, Mapping):
        raise InputError(f"Expected a table such as {{ key = value }}, not {table!r}.")
    fields = fields_of(cls)
    for key in table:
        if key not in fields:
            raise InputError(f"Unknown key '{key}'. {suggest(str(key), fields)}")
    for name, field in fields.items():
        if name not in table and field.default is attrs.NOTHING:
            raise InputError(f"The key '{name}' is required. {field.metadata.get(HELP, '')}")
    return cls(**{key: _value(fields[key], value) for key, value in table.items()})


def build_component(kind: str, value: object) -> Any:
    """Return a component from its name, from a table with `name` and options, or itself."""
    if getattr(type(value), "component_kind", None) == kind:
        return value
    table = {"name": value} if isinstance(value, str) else value
    if not isinstance(table, Mapping) or not isinstance(table.get("name"), str):
        raise InputError(
            f"Expected the {kind}'s name, or a table with `name` and options, not {value!r}. "
            f"`pacrobust list {kind}` shows the names."
        )
    options = {key: item for key, item in table.items() if key != "name"}
    return build(index().load(kind, table["name"]), options)


def _value(field: "attrs.Attribute[Any]", value: object) -> object:
    with at_key(field.name):
        if KIND in field.metadata:
            return field.converter(value)  # type: ignore[misc, operator]
        return converter.structure(value, field.type) if field.type else value


converter.register_structure_hook_func(attrs.has, lambda table, cls: build(cls, table))
