"""Running pieces of work within a time limit, with their results in one JSON file."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from pacrobust.results.atomic import write_bytes

LONGEST_PIECE = 8 * 60.0
GRACE = 20.0  # of a piece's time, for it to stop in good order


@attrs.frozen
class Piece:
    """A command, and how to read what it found.

    Attributes:
        name: Its key in the results.
        command: Runs in the repository's root.
        read: Returns its findings so far, or `None`.
        resumes: Whether the command goes on from where it was stopped.
    """

    name: str
    command: Sequence[str | Path]
    read: Callable[[], Any]
    resumes: bool = False


class Results:
    """The file. A piece is "done", "failed", "stopped" for lack of minutes, or "too long"."""

    def __init__(self, path: Path) -> None:
        self.path = path
        known = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
        self.pieces: dict[str, dict[str, Any]] = known.get("pieces", {})

    def record(self, name: str, entry: dict[str, Any]) -> None:
        """Store one piece's outcome at once."""
        self.pieces[name] = entry
        write_bytes(self.path, json.dumps({"pieces": self.pieces}, indent=1).encode())


def work_through(pieces: Sequence[Piece], results: Results, seconds: float, where: str) -> None:
    """Run, in order, each piece that is neither done nor known to be too long."""
    deadline = time.monotonic() + seconds
    for piece in pieces:
        while results.pieces.get(piece.name, {}).get("status") not in ("done", "too long"):
            if (left := deadline - time.monotonic()) < 2 * GRACE:
                return
            entry = _attempt(piece, results, min(left, LONGEST_PIECE))
            results.record(piece.name, entry | {"where": where})
            print(f"{piece.name}: {entry['status']} after {entry['seconds']:.0f} s", flush=True)
            if entry["status"] == "failed":
                break


def _attempt(piece: Piece, results: Results, limit: float) -> dict[str, Any]:
    log, before = results.path.with_name(f"{piece.name}.log"), results.pieces.get(piece.name, {})
    started = time.monotonic()
    code = _run(piece.command, log, limit)
    entry = {"seconds": before.get("seconds", 0) * piece.resumes + time.monotonic() - started}
    entry["found"] = found = piece.read()
    if code is not None:
        entry["status"] = "failed" if code else "done"
    elif limit < LONGEST_PIECE or (piece.resumes and found != before.get("found")):
        entry["status"] = "stopped"
    else:
        entry["status"] = "too long"
    if entry["status"] == "failed":
        entry["log"] = log.read_text(encoding="utf-8", errors="replace").splitlines()[-40:]
    return entry


def _run(command: Sequence[str | Path], log: Path, limit: float) -> int | None:
    """Return the command's exit code, or `None` if it had to be stopped."""
    root = Path(__file__).parents[2]
    with log.open("ab") as output:
        child = subprocess.Popen(
            command, cwd=root, stdout=output, stderr=output, start_new_session=True
        )
    try:
        return child.wait(limit - GRACE)
    except subprocess.TimeoutExpired:
        return None
    finally:  # also on Ctrl-C, so that nothing is left on the GPU
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(child.pid, number)
                child.wait(GRACE / 2)
