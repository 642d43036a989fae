"""Where under the data folder a dataset may lie."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import attrs

from pacrobust_builtin.datasets.standard.names import named_for

# Folders that torchvision and Hugging Face put below a dataset's own.
_PLAIN = ("data", "raw", "plain_text", "cropped_digits")
_SPLITS = ("train", "val", "test")
_DEPTH = 4


@attrs.frozen
class Place:
    """A folder, and the dataset that it, or the nearest folder above it, is named for."""

    folder: Path
    named: str | None


def top(root: Path) -> Place:
    """Return the data folder itself."""
    root = root.absolute()
    below_own = root.name in _PLAIN[1:]
    return Place(root, named_for(root.parent.name if below_own else root.name))


def places(root: Path, dataset: str) -> Iterator[Place]:
    """Yield the data folder, and the folders below it that are named for the dataset."""
    return _walk(top(root), dataset, _DEPTH)


def _walk(place: Place, dataset: str, depth: int) -> Iterator[Place]:
    # A shared data folder may hold other people's, which we may not enter.
    with contextlib.suppress(PermissionError, FileNotFoundError, NotADirectoryError):
        children = sorted(place.folder.iterdir())
        yield place
        for child in children if depth else []:
            named = named_for(child.name) or place.named
            wanted = named == dataset or child.name in _PLAIN
            if wanted and child.name not in _SPLITS and not child.name.startswith((".", "__")):
                yield from _walk(Place(child, named), dataset, depth - 1)
