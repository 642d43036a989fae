"""The runs in one or several result folders."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pacrobust.errors import InputError, suggest
from pacrobust.results.run import Run
from pacrobust.results.store import FILE_NAME, DamagedFileError, read_run


class Results(Mapping[tuple[str, int], Run]):
    """Runs by name and seed: `results["awp", 0]`."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs = {(run.name, run.seed): run for run in runs}

    def __getitem__(self, key: tuple[str, int]) -> Run:
        if key not in self._runs:
            known = suggest(repr(key), map(repr, self._runs))
            raise KeyError(f"There is no run {key!r}; a key is (name, seed). {known}")
        return self._runs[key]

    def __iter__(self) -> Iterator[tuple[str, int]]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values())) or "<no runs>"


def load(folder: str | os.PathLike[str], *others: str | os.PathLike[str]) -> Results:
    """Read every run at or below these folders. It is safe while they train.

    A damaged file is left out with a warning, so that the others stay readable.
    """
    found: dict[tuple[str, int], tuple[Path, Run]] = {}
    damaged: list[DamagedFileError] = []
    for place in dict.fromkeys(p for each in (folder, *others) for p in run_folders(Path(each))):
        try:
            run = read_run(place)
        except DamagedFileError as error:
            damaged.append(error)
            continue
        first, _ = found.setdefault((run.name, run.seed), (place, run))
        if first != place:
            raise InputError(
                f"{first} and {place} both hold the run '{run.name}' with seed {run.seed}. "
                "Name only the folders that belong together."
            )
    if damaged and not found:
        raise damaged[0]
    for problem in damaged:
        warnings.warn(f"A run is left out. {problem}", stacklevel=2)
    runs = [run for _, run in found.values()]
    return Results(sorted(runs, key=lambda r: (r.provenance.get("position", 0), r.name, r.seed)))


def run_folders(folder: Path) -> list[Path]:
    """Return the folders at or below this one that hold results."""
    folder = folder.expanduser().resolve()
    files = [folder] if folder.name == FILE_NAME and folder.is_file() else folder.rglob(FILE_NAME)
    places = sorted(path.parent for path in files)
    if not places:
        raise InputError(
            f"There is no {FILE_NAME} in or below {folder}. Name the folder that `pacrobust "
            "bench` wrote, by default runs/<suite>."
        )
    return places
