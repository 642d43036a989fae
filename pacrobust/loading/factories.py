"""A model that the user's own code builds: `module:function` or `file.py:function`."""

import functools
import importlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs
from torch import nn

from pacrobust.core.copying import unwrapped
from pacrobust.core.data import Spec
from pacrobust.core.interfaces import Model
from pacrobust.discovery.index import index
from pacrobust.discovery.plugins import import_file
from pacrobust.errors import InputError, explain, nearest


@attrs.frozen(kw_only=True)
class Factory(Model):
    """Calls a function or a class with keyword arguments."""

    path: str
    arguments: Mapping[str, Any]

    def build(self, spec: Spec) -> nn.Module:
        home, _, name = self.path.rpartition(":")
        module = _imported(home)
        try:
            function: Any = functools.reduce(getattr, name.split("."), module)
        except AttributeError:
            raise InputError(
                f"{home} has no '{name}'. {nearest(name, dir(module))}".strip()
            ) from None
        if isinstance(function, nn.Module) or not callable(function):
            raise InputError(f"{self.path} must be a function or a class that builds the model.")
        try:
            inspect.signature(function).bind(**self.arguments)
        except TypeError as error:
            raise InputError(
                f"{self.path} cannot be called: {error}. Give arguments as --set model.KEY=VALUE."
            ) from error
        built = function(**self.arguments)
        if not isinstance(built, nn.Module):
            raise InputError(f"{self.path} returned {type(built).__name__}, not a torch.nn.Module.")
        return unwrapped(built)


def names_factory(model: str) -> bool:
    """Tell `module:function` from a registered name, which may be `distribution:name`."""
    try:
        index().find("model", model)
    except InputError:
        return ":" in model
    return False


def _imported(home: str) -> ModuleType:
    if home.endswith(".py") and not Path(home).expanduser().is_file():
        raise InputError(f"There is no file {home}. Give --model as path/to/file.py:function.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        if home.endswith(".py"):
            return import_file(Path(home).expanduser().absolute())
        return importlib.import_module(home)
    except Exception as error:
        raise InputError(f"{home} failed to import. {explain(error)}") from error
