"""One writer for each run's folder."""

import contextlib
import errno
import logging
from collections.abc import Iterator
from pathlib import Path

import filelock

from pacrobust.errors import InputError

log = logging.getLogger("pacrobust")

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class BusyError(InputError):
    """Another process is writing to the folder."""


@contextlib.contextmanager
def locked(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Hold a folder's lock, which dies with the process wherever the file system has locks."""
    timeout = -1 if wait else 0
    try:
        lock = _acquire(folder, timeout)
    except filelock.Timeout as error:
        marker = Path(error.lock_file)
        stale = f" If none is, delete {marker}." if marker.name == ".writer" else ""
        raise BusyError(
            f"Another pacrobust is writing to {folder}. Wait for it, or use another --out.{stale}"
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Use another --out."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _acquire(folder: Path, timeout: float) -> filelock.BaseFileLock:
    folder.mkdir(parents=True, exist_ok=True)
    lock: filelock.BaseFileLock = filelock.FileLock(folder / ".lock", timeout=timeout)
    try:
        lock.acquire()
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _UNSUPPORTED:
            raise
        log.warning("%s has no file locks; a marker file guards it instead.", folder)
        lock = filelock.SoftFileLock(folder / ".writer", timeout=timeout)
        lock.acquire()
    return lock
