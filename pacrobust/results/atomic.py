"""Atomic writes: a reader, or a crash, sees the old file or the new one and no other.

They rest on `os.replace` alone. The libraries for this either skip the folder's fsync and call
chmod, which some network mounts refuse, or make files that only their owner can read.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pacrobust.errors import PacrobustError


@contextlib.contextmanager
def replacing(path: Path, *, keep_as: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a temporary file that is synced and renamed to `path` if the block succeeds.

    With `keep_as`, the file that was there moves to that name.
    """
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keep_as is not None and path.exists():
            path.replace(keep_as)
        temporary.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise PacrobustError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact. "
            "Free some space or check the folder's permissions, then run the same command again."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file's whole content."""
    with replacing(path) as file:
        file.write(content)


def refresh(path: Path, content: bytes) -> None:
    """Give a file this content unless it has it, so that what is finished needs no free space."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        head = file.read(1 << 16)
        if content.startswith(head) and head + file.read() == content:
            return
    write_bytes(path, content)


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary files of a writer that was killed. Hold the folder's lock."""
    for path in folder.rglob(".*.[0-9]*.tmp"):
        path.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    # Windows and some network mounts cannot sync a folder; the rename is atomic regardless.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
