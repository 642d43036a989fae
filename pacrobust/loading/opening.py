"""Telling a run's folder from a weights file."""

from pathlib import Path

import attrs

from pacrobust.core.progress import Progress
from pacrobust.errors import InputError
from pacrobust.loading.file import open_file
from pacrobust.loading.request import Request
from pacrobust.loading.run import open_run
from pacrobust.loading.target import Target
from pacrobust.results.store import FILE_NAME
from pacrobust.storage import checkpoint


def open_target(request: Request, progress: Progress | None = None) -> Target:
    """Open a run's folder or a weights file."""
    path = request.path.expanduser()
    if not path.exists():
        raise InputError(f"There is no {path}. Name a run's folder, or a weights file.")
    if is_weights_file(path):
        return open_file(attrs.evolve(request, path=path), progress)
    return open_run(attrs.evolve(request, path=path.parent if path.is_file() else path), progress)


def is_weights_file(path: Path) -> bool:
    """Say whether this is a file, other than the two that stand for their run."""
    path = path.expanduser()
    of_run = path.name in (FILE_NAME, checkpoint.FILE_NAME) and (path.parent / FILE_NAME).exists()
    return path.is_file() and not of_run
