"""Telling a run's folder from a weights file."""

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
    if path.is_file() and path.name in (FILE_NAME, checkpoint.FILE_NAME):
        path = path.parent if (path.parent / FILE_NAME).exists() else path
    return (open_file if path.is_file() else open_run)(attrs.evolve(request, path=path), progress)
