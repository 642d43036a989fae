"""A published dataset, and the copies of it on disk."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.download import Remote
from pacrobust_builtin.datasets.standard.search import Place


@attrs.frozen(kw_only=True)
class Original:
    """The facts that every copy shares.

    Attributes:
        name: The registry's name for it.
        shape: An image's (channels, height, width).
        classes: The name of each label.
        sizes: The number of images in each split.
        files: What a message asks for when there is no copy.
        remotes: What is downloaded.
    """

    name: str
    shape: tuple[int, int, int]
    classes: tuple[str, ...]
    sizes: Mapping[str, int]
    files: str
    remotes: tuple[Remote, ...]


@attrs.frozen
class Copy:
    """A training and a test split in one format.

    Attributes:
        path: Its folder or archive, or its first file.
        read: Returns the split of a name.
        classes: The names that the copy gives its labels, where copies may differ in them.
    """

    path: Path
    read: Callable[[str], pr.Split]
    classes: tuple[str, ...] | None = None


Finder = Callable[[Place], Iterator[Copy]]
"""Yields the whole copies that lie directly in a folder."""
