"""One entry together with who offers it, and the loading of its class."""

import importlib
import inspect
from typing import Any

import attrs

from pacrobust.errors import InputError
from pacrobust.hookspecs import Entry


def canonical(name: str) -> str:
    """Return the spelling under which names are compared."""
    return name.strip().lower().replace("_", "-")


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
        module, _, attribute = path.partition(":")
        try:
            return getattr(importlib.import_module(module), attribute)
        except Exception as error:
            raise InputError(
                f"The {self.kind} '{self.name}' of {self.provider} failed to import from "
                f"'{path}': {type(error).__name__}: {error}\n"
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
    fields = attrs.fields_dict(target)
    annotations = inspect.get_annotations(target)
    declared = [name for name, hint in annotations.items() if "ClassVar" not in str(hint)]
    if declared and "__attrs_attrs__" not in vars(target):
        raise InputError(
            f"'{declared[0]}' would not be an option of {target.__name__}. "
            "Put @attrs.frozen(kw_only=True) above the class."
        )
    if "name" in fields:
        raise InputError(
            f"{target.__name__} has an option 'name', the key that chooses a component. Rename it."
        )
    return target
