"""Image files with their classes, as a tree of folders gives them."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, reading, some
from pacrobust_builtin.datasets.formats.pictures import is_picture
from pacrobust_builtin.datasets.own.splitting import SPLITS

_SYSTEM_FILES = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")


@attrs.frozen
class Item:
    """One image file."""

    path: Path
    label: str | int
    split: str = "train"
    group: str | None = None


def normalized(text: str) -> str:
    """Normalise to Unicode NFC, since macOS and Linux encode accents differently."""
    return unicodedata.normalize("NFC", text)


def list_folders(top: Path) -> list[Item]:
    """List `<split>/<class>/**`, or else `<class>/**`, and say what was ignored."""
    walk = _Walk()
    with reading(top):
        splits = _split_folders(top, walk)
        items = [item for split, folder in splits.items() for item in walk.classes(folder, split)]
    for paths, kind in ((walk.hidden, "hidden or system files"), (walk.strays, "not class images")):
        if paths:
            names = some(path.relative_to(top) for path in paths)
            log.warning("Ignored in %s as %s: %s.", top, kind, names)
    return items


def _split_folders(top: Path, walk: "_Walk") -> dict[str, Path]:
    named = [path for path in sorted(top.iterdir()) if path.name.lower() in SPLITS]
    folders = [path for path in named if path.is_dir()]
    splits = {SPLITS[path.name.lower()]: path for path in folders}
    if len(splits) < len(folders):
        raise pr.InputError(
            f"{top} has two folders for one split among {some(path.name for path in folders)}. "
            "Keep one of each."
        )
    # "train" is also a vehicle, whose folder holds images and no folders of classes.
    if not splits or (list(splits) == ["train"] and not _has_folders(splits["train"])):
        return {"train": top}
    walk.strays += [path for path in walk.children(top) if path not in folders]
    return splits


def _has_folders(folder: Path) -> bool:
    return any(path.is_dir() for path in _Walk().children(folder))


@attrs.define
class _Walk:
    """Lists folders, and remembers what it ignored."""

    hidden: list[Path] = attrs.Factory(list)
    strays: list[Path] = attrs.Factory(list)

    def children(self, folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir(), key=lambda path: normalized(path.name)):
            if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES:
                self.hidden.append(path)
            else:
                yield path

    def classes(self, folder: Path, split: str) -> list[Item]:
        items = []
        for child in self.children(folder):
            paths = list(self._images(child, (folder.resolve(),))) if child.is_dir() else []
            if not paths:
                self.strays.append(child)
            items += [Item(path, normalized(child.name), split) for path in paths]
        if not items:
            raise pr.InputError(
                f"{folder} has no images in class folders. Arrange them as <class>/<image> there, "
                "or list them in a CSV file with the columns path and label."
            )
        return items

    def _images(self, folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        real = folder.resolve()
        if any(parent.is_relative_to(real) for parent in above):
            raise pr.InputError(f"{folder} links to a folder that holds it. Remove the link.")
        for path in self.children(folder):
            if path.is_dir():
                yield from self._images(path, (*above, real))
            elif is_picture(path.name):
                yield path
            else:
                self.strays.append(path)
