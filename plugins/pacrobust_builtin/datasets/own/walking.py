"""Finding the image files below a folder."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.formats.pictures import is_picture

_SYSTEM_FILES = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")


def normalized(text: str) -> str:
    """Normalise to Unicode NFC, since macOS and Linux encode accents differently."""
    return unicodedata.normalize("NFC", text)


def image_folders(folder: Path) -> list[Path]:
    """Return the subfolders that hold an image at any depth."""
    walk = Walk()
    return [path for path in walk.children(folder) if path.is_dir() and any(walk.images(path))]


@attrs.define
class Walk:
    """Lists folders, and remembers what it ignored."""

    hidden: list[Path] = attrs.Factory(list)
    strays: list[Path] = attrs.Factory(list)

    def children(self, folder: Path) -> Iterator[Path]:
        """Yield what a folder shows, in the order of the names."""
        for path in sorted(folder.iterdir(), key=lambda path: normalized(path.name)):
            if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES:
                self.hidden.append(path)
            else:
                yield path

    def keep(self, folder: Path, kept: list[Path]) -> list[Path]:
        """Ignore all else in a folder."""
        wanted = set(kept)
        self.strays += [path for path in self.children(folder) if path not in wanted]
        return kept

    def images(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        """Yield the images at any depth."""
        real, above = folder.resolve(), above or (folder.parent.resolve(),)
        if any(parent.is_relative_to(real) for parent in above):
            raise pr.InputError(f"{folder} links to a folder that holds it. Remove the link.")
        for path in self.children(folder):
            if path.is_dir():
                yield from self.images(path, (*above, real))
            elif is_picture(path.name):
                yield path
            else:
                self.strays.append(path)

    def report(self, top: Path) -> None:
        """Warn of all that was ignored."""
        kinds = {"hidden or system files": self.hidden, "not class images": self.strays}
        for kind, paths in kinds.items():
            if paths:
                names = some(path.relative_to(top) for path in paths)
                log.warning("Ignored in %s as %s: %s.", top, kind, names)
