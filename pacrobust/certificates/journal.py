"""How a long certificate goes on after an interruption."""

import logging
import shutil
import time
from pathlib import Path
from typing import Any

import torch

from pacrobust.core.progress import Progress
from pacrobust.results.store import DamagedFileError
from pacrobust.storage import checkpoint

log = logging.getLogger("pacrobust")


class Journal:
    """Keeps nothing, for a certificate without a folder."""

    progress = Progress()

    def load(self, key: str) -> dict[str, Any] | None:
        """Return what was last saved under this key."""
        return None

    def save(self, key: str, content: dict[str, Any], *, final: bool) -> None:
        """Keep a piece of work's state. One that is not final may be passed over."""


class FolderJournal(Journal):
    """Keeps each piece of work in a checkpoint of its own, about once a minute and at its end."""

    def __init__(self, folder: Path, device: torch.device, progress: Progress) -> None:
        self._folder, self._device, self.progress = folder, device, progress
        self._saved = time.monotonic()

    def load(self, key: str) -> dict[str, Any] | None:
        try:
            saved: dict[str, Any] | None = checkpoint.load(self._folder / key, repair=True)
        except DamagedFileError:
            log.warning("%s is damaged, so that part is done again.", self._folder / key)
            return None
        return saved and checkpoint.to_device(saved, self._device)

    def save(self, key: str, content: dict[str, Any], *, final: bool) -> None:
        if final or time.monotonic() - self._saved > checkpoint.COMMIT_SECONDS:
            (self._folder / key).mkdir(parents=True, exist_ok=True)
            checkpoint.save(self._folder / key, content)
            self._saved = time.monotonic()

    def discard(self, name: str) -> None:
        """Delete a finished certificate's work. A trained prior stays, for the next one."""
        for finished in self._folder.glob(f"{name}-*"):
            shutil.rmtree(finished, ignore_errors=True)
