"""Tiny ImageNet's own layout, as a folder or in its zip file."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.archives import open_zip
from pacrobust_builtin.datasets.files.cache import cached
from pacrobust_builtin.datasets.files.messages import reading, some
from pacrobust_builtin.datasets.formats.pictures import Decoder, Picture, is_picture
from pacrobust_builtin.datasets.standard.original import Copy
from pacrobust_builtin.datasets.standard.search import Place

CLASS_COUNT = 200
_FOLDER = "tiny-imagenet-200"
_CLASSES = "wnids.txt"
_ANNOTATIONS = "val/val_annotations.txt"
# The published test images have no labels, so everyone tests on the validation images.
_SPLITS = {"train": "train", "test": "val"}


@attrs.frozen
class _Tree:
    """Files by their paths below the dataset's top folder."""

    names: Callable[[str], list[str]]
    read: Callable[[str], bytes]


def tiny_imagenet_copies(place: Place) -> Iterator[Copy]:
    """Yield the folder itself, or a zip file in it that was not unpacked there."""
    archive = place.folder / f"{_FOLDER}.zip"
    if _is_unpacked_in(place.folder):
        yield _copy(place.folder)
    elif archive.is_file() and not _is_unpacked_in(place.folder / _FOLDER):
        yield _copy(archive)


def _is_unpacked_in(folder: Path) -> bool:
    return all((folder / name).exists() for name in (_CLASSES, *_SPLITS.values()))


def _copy(path: Path) -> Copy:
    with _open(path) as tree:
        # Sorted, as torchvision's ImageFolder and the Parquet copy number them.
        classes = tuple(sorted(set(tree.read(_CLASSES).decode("utf-8-sig").split())))
    if len(classes) != CLASS_COUNT:
        raise pr.InputError(
            f"{path} lists {len(classes)} classes in {_CLASSES}, not {CLASS_COUNT}. "
            "Read a part of Tiny ImageNet as the `folder` dataset."
        )
    return Copy(path, functools.partial(_read, path, classes), classes)


@contextlib.contextmanager
def _open(path: Path) -> Iterator[_Tree]:
    if path.is_dir():
        with reading(path):
            yield _Tree(functools.partial(_walk, path), lambda name: (path / name).read_bytes())
        return
    with open_zip(path) as archive:
        top = "" if _CLASSES in archive.namelist() else f"{_FOLDER}/"
        yield _Tree(
            lambda split: [
                name[len(top) :] for name in archive.namelist() if name.startswith(f"{top}{split}/")
            ],
            lambda name: archive.read(top + name),
        )


def _walk(top: Path, folder: str) -> list[str]:
    names = []
    for child in (top / folder).iterdir():
        name = f"{folder}/{child.name}"
        names += _walk(top, name) if not is_picture(name) and child.is_dir() else [name]
    return names


def _read(path: Path, classes: tuple[str, ...], split: str) -> pr.Split:
    folder, sources = _SPLITS[split], [path]
    if path.is_dir():
        with reading(path):
            sources = [path / name for name in (_CLASSES, *sorted(_walk(path, folder)))]
    return cached(path, ["tiny-imagenet", split], sources, lambda: _decode(path, folder, classes))


def _decode(path: Path, folder: str, classes: tuple[str, ...]) -> Iterator[pr.Split]:
    known, labels = {wnid: label for label, wnid in enumerate(classes)}, []
    with _open(path) as tree:
        names = tree.names(folder)
        annotations = _annotations(tree) if _ANNOTATIONS in names else {}
        images = sorted((_base(n), n) for n in names if is_picture(n) and "/." not in n)
        if missing := sorted(annotations.keys() - {base for base, _ in images}):
            raise pr.InputError(f"{path} lacks {some(missing)}. Replace it with a whole copy.")
        for base, name in images:
            # Many scripts move the validation images into class folders.
            wnid = annotations.get(base) or next((p for p in name.split("/") if p in known), None)
            if wnid not in known:
                raise pr.InputError(
                    f"{path / name} has no class of {_CLASSES}, by its folder or in "
                    f"{_ANNOTATIONS}. Remove it, or replace the dataset with a whole copy."
                )
            labels.append(known[wnid])
        pictures = (Picture(str(path / name), tree.read(name)) for _, name in images)
        yield from Decoder(channels=3).labelled(pictures, labels)


def _annotations(tree: _Tree) -> dict[str, str]:
    rows = map(str.split, tree.read(_ANNOTATIONS).decode("utf-8-sig").splitlines())
    return {row[0]: row[1] for row in rows if row}


def _base(name: str) -> str:
    return name.rpartition("/")[2]
