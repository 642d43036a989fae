"""Strict conversion of one value to its declared type: nothing is truncated or guessed."""

import math
import numbers
import os
import types
import typing
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import cattrs

from pacrobust.config.tables import Located
from pacrobust.discovery.offer import canonical
from pacrobust.errors import InputError, suggest

converter = cattrs.Converter(detailed_validation=False, forbid_extra_keys=True)


def to_float(value: object, _hint: object = float) -> float:
    """Read a finite number, or a fraction written as "8/255"."""
    try:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise ValueError
        number = float(_fraction(value) if isinstance(value, str) else value)
    except (ValueError, ZeroDivisionError, OverflowError):
        raise InputError(f'Expected a number such as 0.1 or "8/255", not {value!r}.') from None
    if not math.isfinite(number):
        raise InputError(f"Expected a finite number, not {value!r}.")
    return number


def _fraction(text: str) -> float:
    above, slash, below = text.partition("/")
    return float(Fraction(float(above)) / Fraction(float(below) if slash else 1))


def _to_int(value: object, _hint: object) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"Expected a whole number, not {value!r}.")
    if abs(int(value)) >= 2**63:
        raise InputError(f"{value} is too large. Whole numbers have at most 63 bits.")
    return int(value)


def _to_bool(value: object, _hint: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(
            f"Expected true or false, in lower case and without quotes, not {value!r}."
        )
    return value


def _to_str(value: object, _hint: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"Expected text in quotes, not {value!r}.")
    return str(value)


def to_path(value: object, _hint: object = Path) -> Path:
    """Read a path, which may start with `~`, and make it absolute."""
    if not isinstance(value, str | os.PathLike) or "\0" in str(value) or not str(value):
        raise InputError(f"Expected a path in quotes, not {value!r}.")
    folder = value.folder if isinstance(value, Located) else Path()
    path = (folder / os.path.expanduser(value)).absolute()  # noqa: PTH111 (Path's raises)
    try:
        path.exists()
        os.fsencode(path)
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", None) or "the file system cannot encode it"
        raise InputError(f"Cannot use the path {str(value)[:200]!r}: {why}.") from error
    return path


def _to_choice(value: object, hint: object) -> object:
    choices = {canonical(str(choice)): choice for choice in typing.get_args(hint)}
    if canonical(str(value)) not in choices:
        raise InputError(f"{value!r} is not a choice. {suggest(str(value), choices)}")
    return choices[canonical(str(value))]


def _to_tuple(value: object, hint: object) -> tuple[object, ...]:
    hints = typing.get_args(hint)
    items = list(value) if isinstance(value, list | tuple) else [value]
    if hints[-1] is Ellipsis:
        hints = hints[:1] * len(items)
    if len(items) != len(hints):
        raise InputError(f"Expected a list of {len(hints)} values, not {value!r}.")
    return tuple(map(converter.structure, items, hints))


def _to_union(value: object, hint: object) -> object:
    if value is None and type(None) in typing.get_args(hint):
        return None
    problems = []
    for member in typing.get_args(hint):
        if member is not type(None):
            try:
                return converter.structure(value, member)
            except InputError as error:
                problems.append(str(error))
    raise InputError(" Or: ".join(problems))


def is_module(cls: object) -> bool:
    """Say whether a type is a `torch.nn.Module`, without importing torch."""
    bases = getattr(cls, "__mro__", ())
    return any((b.__module__, b.__name__) == ("torch.nn.modules.module", "Module") for b in bases)


def _to_module(value: object, _hint: object) -> object:
    if not is_module(type(value)):
        raise InputError("Expected, from Python, a torch.nn.Module.")
    return value


def _has_origin(*origins: object) -> Any:
    return lambda hint: typing.get_origin(hint) in origins


converter.register_structure_hook(float, to_float)
converter.register_structure_hook(int, _to_int)
converter.register_structure_hook(bool, _to_bool)
converter.register_structure_hook(str, _to_str)
converter.register_structure_hook(Path, to_path)
converter.register_structure_hook_func(is_module, _to_module)
converter.register_structure_hook_func(_has_origin(Literal), _to_choice)
converter.register_structure_hook_func(_has_origin(tuple), _to_tuple)
converter.register_structure_hook_func(_has_origin(typing.Union, types.UnionType), _to_union)
