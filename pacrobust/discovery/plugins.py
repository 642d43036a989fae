"""Loading one plugin, so that its failure breaks nothing else."""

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


def check_entry(entry: Entry) -> None:
    """Refuse a name that a suite file could not hold, and a summary that is no text."""
    if not isinstance(entry.name, str) or not re.fullmatch(r"\w[\w.+-]*", entry.name):
        raise InputError(
            f"{entry.name!r} cannot name a component. Use letters, digits and hyphens."
        )
    if not isinstance(entry.summary, str):
        raise InputError(
            f"The summary of '{entry.name}' is {entry.summary!r}. Write Entry(name, target, text)."
        )


def import_file(path: Path) -> ModuleType:
    """Run a Python file that belongs to no package. Like a script, it can import its neighbours."""
    name = "pacrobust_plugin_" + re.sub(r"\W", "_", path.stem)
    while getattr(sys.modules.get(name), "__file__", str(path)) != str(path):
        name += "_"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # Cached bytecode would hide an edit that keeps the file's size and second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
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
        check_entry(entry)
    return entries
