"""A heartbeat that shows whether a folder's writer is alive, without touching its lock.

The writer names itself in a small file, touches it twice a minute, and empties it when it leaves,
which works on a full disk too. On its own machine its process is looked up; from any other, the
file's age decides.
"""

import contextlib
import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import attrs

from pacrobust.errors import PacrobustError
from pacrobust.results.atomic import write_bytes

FILE_NAME = ".alive"
BEAT_SECONDS = 30.0
DEAD_AFTER_SECONDS = 300.0


@attrs.frozen
class Writer:
    """The latest process to hold a folder.

    Attributes:
        name: Its process ID and host; empty if it exited cleanly.
        alive: Whether it still holds the folder.
        seen: Its last heartbeat, in seconds since 1970.
    """

    name: str
    alive: bool
    seen: float


@contextlib.contextmanager
def announced(folder: Path) -> Iterator[None]:
    """Be the folder's writer for the length of the block. Hold its lock."""
    path, pid, leaving = folder / FILE_NAME, os.getpid(), threading.Event()
    record = {
        "host": socket.gethostname(),
        "pid": pid,
        "table": _pid_namespace(),
        "born": _start_time(pid),
    }

    def beat() -> None:
        while not leaving.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(path)

    try:
        # What keeps this from being written will stop the run itself, with a better message.
        with contextlib.suppress(PacrobustError):
            write_bytes(path, json.dumps(record).encode())
        threading.Thread(target=beat, daemon=True).start()
        yield
    finally:
        leaving.set()
        with contextlib.suppress(OSError):
            os.truncate(path, 0)


def writer_of(folder: Path) -> Writer | None:
    """Return a folder's latest writer, or `None` if none has named itself there."""
    try:
        # Asking through an open file makes a network file system fetch the true date.
        with (folder / FILE_NAME).open("rb") as file:
            content, seen = file.read(4096), os.fstat(file.fileno()).st_mtime
    except OSError:
        return None
    try:
        record = json.loads(content)
        name = f"process {record['pid']} on {record['host']}"
        if record["born"] and record["table"] == _pid_namespace():
            return Writer(name, _start_time(int(record["pid"])) == record["born"], seen)
    except (ValueError, KeyError, TypeError):
        return Writer("", False, seen)
    return Writer(name, time.time() - seen < DEAD_AFTER_SECONDS, seen)


def _pid_namespace() -> str:
    """Identify the processes that this one can look up: one boot, one container, one user."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    except OSError:
        return ""


def _start_time(pid: int) -> str:
    """Return when a living process started, which tells it from a later one with its ID."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return ""
    return fields[19] if _pid_namespace() and fields and fields[0] not in "ZX" else ""
