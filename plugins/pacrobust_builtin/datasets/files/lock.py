"""Keeping two processes from downloading or decoding the same file at once."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from pacrobust_builtin.datasets.files.messages import log


@contextlib.contextmanager
def write_lock(path: Path) -> Iterator[bool]:
    """Wait until no other process writes `path`, and yield whether the lock is held.

    Writes are atomic, so the lock only saves work, and a mount that has no locks goes without.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(NotImplementedError, OSError):
            try:
                stack.enter_context(lock.acquire(timeout=1))
            except filelock.Timeout:
                log.info("Waiting for another process that is writing %s.", path)
                stack.enter_context(lock.acquire())
        yield lock.is_locked
