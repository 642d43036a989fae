"""Loading one plugin, so that its failure breaks nothing else."""

import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

import pluggy

from pacrobust.errors import InputError, suggest
from pacrobust.hookspecs import KINDS, PROJECT, Entry, Hooks

_HOOKS = {kind: f"{PROJECT}_{kind}s" for kind in KINDS}


def collect_entries(plugin: object) -> list[tuple[str, Entry]]:
    """Call a plugin's hooks and return every (kind, entry).

    Each plugin gets a manager of its own: pluggy's shared one stops at the first failure and
    does not say which plugin an answer came from.
    """
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    _check_hooks(manager, plugin)
    return [
        (kind, entry)
        for kind, hook in _HOOKS.items()
        for answer in getattr(manager.hook, hook)()
        for entry in _entries(hook, answer)
    ]


def check_name(name: object) -> None:
    """Refuse a name that a suite file or a command line could not spell."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]*", name):
        raise InputError(f"{name!r} cannot name a component. Use letters, digits and hyphens.")


def import_file(path: Path) -> ModuleType:
    """Import a Python file that belongs to no installed package."""
    name = "pacrobust_plugin_" + re.sub(r"\W", "_", path.stem)
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file. Give the path of the plugin's .py file.")
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        raise InputError(
            f"The plugin {path} failed to import: {type(error).__name__}: {error}\n"
            "Run again with --debug to see where."
        ) from error
    return module


def _check_hooks(manager: pluggy.PluginManager, plugin: object) -> None:
    try:
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        unknown = [name for name in vars(manager.hook) if name not in _HOOKS.values()]
        raise InputError(
            f"'{unknown[0]}' is not a hook. {suggest(unknown[0], _HOOKS.values())}"
        ) from error
    for hook in _HOOKS.values():
        if hasattr(plugin, hook) and not getattr(manager.hook, hook).get_hookimpls():
            raise InputError(f"{hook} is not marked as a hook. Put @pacrobust.hookimpl above it.")


def _entries(hook: str, answer: object) -> list[Entry]:
    entries = list(answer) if hasattr(answer, "__iter__") else None
    if entries is None or not all(isinstance(entry, Entry) for entry in entries):
        raise InputError(f"{hook} returned {answer!r}. Return a list of pacrobust.Entry.")
    for entry in entries:
        check_name(entry.name)
    return entries
