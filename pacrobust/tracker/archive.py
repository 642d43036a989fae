"""A tracked run's folder. The user's own checkpoint decides where a resumed run goes on."""

import itertools
import json
import secrets
import shutil
from pathlib import Path

import attrs
import cattrs
import safetensors
import safetensors.torch
from torch import Tensor

from pacrobust.errors import InputError
from pacrobust.results import store
from pacrobust.results.atomic import replacing, write_bytes
from pacrobust.results.run import Run
from pacrobust.tracker.journal import EpochLog

JOURNAL = "tracker.json"
_OWNER = ".tracker"


class Archive:
    """Reads and writes the folder.

    It holds no lock, so that a notebook's cell can be run again. The latest tracker to claim the
    folder owns it, and an earlier one stops at its next write.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._token = secrets.token_hex(8)

    @property
    def is_new(self) -> bool:
        """Whether there is nothing to overwrite. The user's own logs may share the folder."""
        names = (JOURNAL, store.FILE_NAME, "best.safetensors", "last.safetensors")
        return not any((self.path / name).exists() for name in names)

    def claim(self) -> None:
        """Become the folder's one writer."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create {self.path}: {error.strerror}.") from error
        write_bytes(self.path / _OWNER, self._token.encode())

    def read(self) -> tuple[Run, list[EpochLog]]:
        """Return the results and the journal."""
        if not (self.path / JOURNAL).exists():
            raise InputError(
                f"{self.path} holds results or weights that no Tracker wrote. Use another folder."
            )
        try:
            entries = cattrs.structure(
                json.loads((self.path / JOURNAL).read_bytes()), list[EpochLog]
            )
        except (OSError, ValueError, cattrs.BaseValidationError) as error:
            raise InputError(
                f"{self.path / JOURNAL} is damaged. Restore it, or use another folder."
            ) from error
        return store.read_run(self.path), entries

    def write_journal(self, entries: list[EpochLog]) -> None:
        """Replace the journal."""
        self._check_owner()
        write_bytes(self.path / JOURNAL, json.dumps(list(map(attrs.asdict, entries))).encode())

    def write_run(self, run: Run) -> None:
        """Replace `results.h5`."""
        self._check_owner()
        store.write_run(self.path, run)

    def set_aside(self) -> str:
        """Keep a copy of the results before epochs are dropped from them, and return its name."""
        names = (f"results-before-resume-{n}.h5" for n in itertools.count(1))
        name = next(name for name in names if not (self.path / name).exists())
        shutil.copyfile(self.path / store.FILE_NAME, self.path / name)
        return name

    def write_weights(self, name: str, weights: dict[str, Tensor], epoch: int) -> None:
        """Save weights that take raw pixels. The former best stays, in case a resume goes back."""
        self._check_owner()
        about = {"pacrobust": json.dumps({"epoch": epoch, "mean": [0.0], "std": [1.0]})}
        former = self.path / "best.previous.safetensors" if name == "best" else None
        with replacing(self.path / f"{name}.safetensors", keep_as=former) as file:
            file.write(safetensors.torch.save(weights, about))

    def saved_bests(self) -> dict[int, dict[str, Tensor]]:
        """Return the best weights and the former best, by their epochs."""
        found = {}
        for name in ("best.previous", "best"):
            if (path := self.path / f"{name}.safetensors").exists():
                with safetensors.safe_open(path, "pt") as file:
                    epoch = json.loads(file.metadata()["pacrobust"])["epoch"]
                found[epoch] = safetensors.torch.load(path.read_bytes())
        return found

    def _check_owner(self) -> None:
        owner = self.path / _OWNER
        if owner.exists() and owner.read_text() != self._token:
            raise InputError(
                f"Another Tracker has taken over {self.path}. Give each script its own folder, "
                "and under DistributedDataParallel track in one process alone."
            )
