"""One writer for each run's folder."""

import contextlib
import errno
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from pacrobust.core import signals
from pacrobust.errors import InputError
from pacrobust.results.writer import announced, writer_of

log = logging.getLogger("pacrobust")

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_MARKER = ".writer"


class BusyError(InputError):
    """Another process is writing to the folder."""


@contextlib.contextmanager
def locked(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Hold a folder's lock, which dies with the process."""
    try:
        lock = _take(folder, wait)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Free some space, check the "
            "folder's permissions, or use another --out."
        ) from error
    try:
        with announced(folder):
            yield
    finally:
        lock.release()


def _take(folder: Path, wait: bool) -> filelock.BaseFileLock:
    told = False
    while True:
        try:
            return _acquire(folder)
        except filelock.Timeout:
            writer = writer_of(folder)
            who = f" ({writer.name})" if writer and writer.alive else ""
            cause = f"Another pacrobust{who} is writing to {folder}."
            stale = (
                f" If none is, delete {folder / _MARKER}." if (folder / _MARKER).exists() else ""
            )
            if not wait:
                raise BusyError(f"{cause} Wait for it, or use another --out.{stale}") from None
            if not told:
                log.warning("%s Waiting for it; Ctrl-C here does it no harm.%s", cause, stale)
                told = True
        signals.check()
        time.sleep(0.5)


def _acquire(folder: Path) -> filelock.BaseFileLock:
    folder.mkdir(parents=True, exist_ok=True)
    lock: filelock.BaseFileLock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _UNSUPPORTED:
            raise
        log.warning("%s has no file locks; a marker file guards it instead.", folder)
        _drop_dead_marker(folder)
        lock = filelock.SoftFileLock(folder / _MARKER, timeout=0)
        lock.acquire()
    return lock


def _drop_dead_marker(folder: Path) -> None:
    """A marker that is newer than the dead writer's last sign of life is its successor's."""
    writer, marker = writer_of(folder), folder / _MARKER
    with contextlib.suppress(FileNotFoundError):
        if writer and writer.name and not writer.alive and marker.stat().st_mtime <= writer.seen:
            marker.unlink()
