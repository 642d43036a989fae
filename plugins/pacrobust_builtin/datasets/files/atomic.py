"""Writing a file so that no other process, and no later one, sees a part of it."""

import contextlib
import glob
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import filelock

from pacrobust_builtin.datasets.files.messages import log


@contextlib.contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def turn_to_write(path: Path) -> Iterator[None]:
    """Wait until no other process writes `path`, and clear what killed ones left behind.

    The lock only saves doing the work twice. `writing` is safe without it, so a mount that has
    no locks goes without.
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
            for partial in path.parent.glob(f".{glob.escape(path.name)}.*.part"):
                partial.unlink()
        yield
