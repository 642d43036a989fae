"""One entry together with who offers it, and the loading of its class."""

import contextlib
import inspect
import pkgutil
import re
import sys
from typing import Any

import attrs

from pacrobust.errors import InputError, explain
from pacrobust.hookspecs import Entry

_FIELD = type(attrs.field())


def canonical(name: str) -> str:
    """Normalise a name for comparison: lower case, with hyphens."""
    return name.strip().lower().replace("_", "-")


def reason(error: BaseException) -> str:
    """Say why a plugin's code failed, and where if the place is in that code."""
    if isinstance(error, SystemExit):
        return f"it called exit({error.code!r})."
    text = explain(error)
    return re.sub(r" \(in (<frozen .*>|pkgutil\.py|plugins\.py), line \d+\)$", "", text)


@attrs.frozen
class Offer:
    """An entry, its kind, and the distribution or file that provides it."""

    kind: str
    entry: Entry
    provider: str

    @property
    def name(self) -> str:
        return canonical(self.entry.name)

    @property
    def qualified(self) -> str:
        return f"{self.provider}:{self.name}"

    def load(self) -> type[Any]:
        """Import the component's class and check that it is one."""
        target: object = self.entry.target
        if isinstance(target, str):
            target = self._import(target)
        return check_component(self.kind, target)

    def is_for(self, cls: type) -> bool:
        """Say whether this offers `cls`, without importing anything."""
        return self.entry.target in (cls, f"{cls.__module__}:{cls.__qualname__}")

    def _import(self, path: str) -> object:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                return pkgutil.resolve_name(path)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The {self.kind} '{self.name}' of {self.provider} failed to import from "
                f"'{path}': {reason(error)}\n"
                "Repair or reinstall that plugin; --debug shows the traceback."
            ) from error


def check_component(kind: str, target: object) -> type[Any]:
    """Return `target` if it is a complete component class of this kind."""
    if not isinstance(target, type) or getattr(target, "component_kind", None) != kind:
        raise InputError(
            f"{target!r} is no {kind} class. Derive it from pacrobust.{kind.capitalize()}."
        )
    if inspect.isabstract(target):
        missing = ", ".join(sorted(getattr(target, "__abstractmethods__", ())))
        raise InputError(f"{target.__name__} is incomplete. Define {missing}.")
    _check_options(target)
    _check_wrapper(target)
    return target


def _check_options(cls: type) -> None:
    for ancestor in cls.__mro__:
        if not hasattr(ancestor, "component_kind") or "__attrs_attrs__" in vars(ancestor):
            continue
        hints = inspect.get_annotations(ancestor)
        declared = [name for name, hint in hints.items() if "ClassVar" not in str(hint)]
        declared += [name for name, value in vars(ancestor).items() if type(value) is _FIELD]
        if declared:
            raise InputError(
                f"'{declared[0]}' would not be an option of {ancestor.__name__}. "
                "Put @attrs.frozen(kw_only=True) above the class."
            )
    if "name" in attrs.fields_dict(cls):
        raise InputError(
            f"{cls.__name__} has an option 'name', the key that chooses a component. Rename it."
        )


def _check_wrapper(cls: type) -> None:
    """Refuse a wrapper that would be probed on its own loss, but trained on its base's."""
    loss, backward = (
        getattr(getattr(cls, name, None), "__qualname__", "") for name in ("loss", "backward")
    )
    if backward == "Wrapper.backward" and loss != "Wrapper.loss":
        raise InputError(
            f"{cls.__name__} would never train on its loss, since a Wrapper's backward is its "
            "base's. Derive it from pacrobust.Method, or define backward too."
        )
