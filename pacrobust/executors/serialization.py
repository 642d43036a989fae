"""Pickling a job for another process, with the plugins and paths that its components need."""

import io
import pickle
import sys
import types
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from pacrobust.discovery.index import REGISTERED, index
from pacrobust.errors import InputError

if TYPE_CHECKING:
    from pacrobust.runs.job import Job


@attrs.frozen(kw_only=True)
class Surroundings:
    """What a new process must set up. Unpickling it imports neither torch nor a user's code.

    Attributes:
        search_path: This process's `sys.path`.
        plugins: The files that `--plugin` named.
        registered: Each `registry.register` call whose target can be imported, pickled.
        data: The data folder.
        log_level: The level of pacrobust's logger.
    """

    search_path: tuple[str, ...]
    plugins: tuple[Path, ...]
    registered: tuple[bytes, ...]
    data: Path
    log_level: int

    @classmethod
    def here(cls, plugins: Sequence[Path], data: Path, log_level: int) -> "Surroundings":
        """Describe this process."""
        registered = []
        for offer in index().offers:
            if offer.provider == REGISTERED and offer.kind != "suite":
                try:
                    registered.append(_dumps((offer.kind, offer.entry), plugins))
                except InputError:
                    continue  # It matters only to a job that uses it, and packing that says so.
        return cls(
            search_path=tuple(str(Path(entry).absolute()) for entry in sys.path),
            plugins=tuple(plugins),
            registered=tuple(registered),
            data=data,
            log_level=log_level,
        )

    def pack(self, job: "Job") -> bytes:
        """Return a job as bytes, or refuse one that no other process could rebuild."""
        try:
            return _dumps(job, self.plugins)
        except InputError as error:
            raise InputError(f"Run '{job.name}': {error}") from error

    def restore(self) -> None:
        """Make this process find the same components under the same names."""
        sys.path[:] = dict.fromkeys([*self.search_path, *sys.path])
        for file in self.plugins:
            index().add_file(file)
        for packed in self.registered:
            index().register(*pickle.loads(packed))


def unpack(packed: bytes) -> "Job":
    """Unpickle a job. It may have been queued before an upgrade that added options."""
    job: Job = pickle.loads(packed)
    _fill_defaults(job)
    return job


def _fill_defaults(value: object) -> None:
    if isinstance(value, tuple):
        for item in value:
            _fill_defaults(item)
    elif attrs.has(cls := type(value)):
        fields = [field for field in attrs.fields(cls) if field.init]
        given = {f.alias: getattr(value, f.name) for f in fields if hasattr(value, f.name)}
        _fill_defaults(tuple(given.values()))
        for field in fields:
            if field.alias not in given:  # the constructor runs a default's factory and converter
                object.__setattr__(value, field.name, getattr(cls(**given), field.name))


class _Pickler(pickle.Pickler):
    """Pickle names a class by its module, but never asks whether others can import that."""

    plugins: Sequence[Path]

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | types.FunctionType) and not self._is_importable(value):
            raise InputError(
                f"Other processes cannot import {value.__qualname__}, since it is defined in a "
                "notebook, in the main script or inside a function. Move it to the top level of "
                "a module and import it from there, or run the suite with one local job."
            )
        return NotImplemented

    def _is_importable(self, value: type | types.FunctionType) -> bool:
        if value.__module__ == "__main__" or "<locals>" in value.__qualname__:
            return False
        file = getattr(sys.modules.get(value.__module__), "__file__", None)
        if file and Path(file) in self.plugins:
            return True
        package = value.__module__.partition(".")[0]
        finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
        return any(finder.find_spec(package, None) for finder in finders)


def _dumps(value: object, plugins: Sequence[Path]) -> bytes:
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    pickler.plugins = plugins
    try:
        pickler.dump(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"It cannot be sent to another process: {error}. Give its components plain options, "
            "register them again if their module was reloaded, or use one local job."
        ) from error
    return buffer.getvalue()
