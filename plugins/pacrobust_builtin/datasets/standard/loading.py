"""Choosing the one copy of a published dataset, checking it, and fetching one."""

from collections.abc import Iterable
from pathlib import Path

import pacrobust as pr
from pacrobust_builtin.datasets.files.download import fetch
from pacrobust_builtin.datasets.files.messages import log, reading, some
from pacrobust_builtin.datasets.standard.original import Copy, Finder, Original
from pacrobust_builtin.datasets.standard.search import places, top


def copies_of(original: Original, root: Path, finders: Iterable[Finder]) -> list[Copy]:
    """Return every copy under the data folder."""
    found: list[Copy] = []
    for finder in finders:
        for place in places(root, original.name):
            with reading(place.folder):
                found += finder(place)
    return found


def load(original: Original, root: Path, *finders: Finder) -> pr.Data:
    """Return the splits and classes of the one copy, or of several that are identical."""
    copies = copies_of(original, root, finders)
    if not copies:
        raise pr.MissingDataError(
            f"There is no copy of {original.name} in {root}. "
            f"Put {original.files} in {download_folder(original, root)}, or give --data their "
            f"folder. The source is {original.remotes[0].url.rpartition('/')[0]}/"
        )
    train, test = (read(original, copies, split) for split in ("train", "test"))
    return pr.Data(train=train, test=test, classes=copies[0].classes or original.classes)


def read(original: Original, copies: list[Copy], name: str) -> pr.Split:
    """Return a split, once it is clear that it does not matter which copy gives it."""
    splits = [copy.read(name) for copy in copies]
    if len(splits) > 1 and len({split.fingerprint() for split in splits}) > 1:
        raise pr.InputError(
            f"There are different copies of {original.name}: {some(copy.path for copy in copies)}. "
            "Give --data a folder that holds only the one to use."
        )
    _check(original, copies[0].path, name, splits[0])
    return splits[0]


def download_folder(original: Original, root: Path) -> Path:
    """Return the folder that downloads go to."""
    return root if top(root).named == original.name else root / original.name


def download(original: Original, root: Path, *finders: Finder) -> None:
    """Fetch the published files, unless there is a copy already."""
    if not copies_of(original, root, finders):
        for remote in original.remotes:
            fetch(remote, download_folder(original, root))


def _check(original: Original, path: Path, name: str, split: pr.Split) -> None:
    labels, count = split.read_labels(), len(original.classes)
    if split.shape != original.shape or labels.min() < 0 or labels.max() >= count:
        raise pr.InputError(
            f"{path} is not {original.name}: its {name} images have shape {split.shape} and "
            f"labels from {labels.min()} to {labels.max()}, where {original.shape} and 0 to "
            f"{count - 1} are due. Move it away, or read it as the `arrays` or `folder` dataset."
        )
    if len(split) != original.sizes[name]:
        log.warning(
            "%s has %s %s images, where the published %s has %s.",
            *(path, f"{len(split):,}", name, original.name, f"{original.sizes[name]:,}"),
        )
