"""Copies in MNIST's format. Several datasets share its four file names."""

from collections.abc import Iterator
from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.cache import cached
from pacrobust_builtin.datasets.files.download import Remote
from pacrobust_builtin.datasets.formats import idx
from pacrobust_builtin.datasets.standard.original import Copy
from pacrobust_builtin.datasets.standard.search import Place

_STEMS = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
FILES = f"{', '.join(_STEMS[:-1])} and {_STEMS[-1]} (gzipped or not)"

# The first labels of each published split. Unlike a checksum, they survive recompression.
_OPENINGS = {
    "mnist": ([5, 0, 4, 1, 9, 2, 1, 3, 1, 4], [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]),
    "fashion-mnist": ([9, 0, 0, 3, 0, 2, 7, 2, 5, 5], [9, 2, 1, 1, 6, 1, 4, 6, 5, 7]),
}


def remotes(site: str, *md5s: str) -> tuple[Remote, ...]:
    """Return the four files: training images and labels, then test images and labels."""
    return tuple(Remote(f"{site}/{stem}.gz", md5) for stem, md5 in zip(_STEMS, md5s, strict=True))


@attrs.frozen
class IdxCopies:
    """Finds one dataset's files: by their first labels or, failing that, by their folder's name."""

    dataset: str

    def __call__(self, place: Place) -> Iterator[Copy]:
        files = [file for stem in _STEMS if (file := _find(place.folder, stem))]
        if len(files) < len(_STEMS):
            return
        splits = {"train": files[:2], "test": files[2:]}
        owners = {_owner(labels, index) for index, labels in enumerate(files[1::2])} - {None}
        if len(owners) > 1:
            raise pr.InputError(
                f"{place.folder} mixes files of MNIST and of Fashion-MNIST, which share their "
                "names. Keep each dataset in a folder of its own."
            )
        if (owners.pop() if owners else place.named) == self.dataset:
            yield Copy(place.folder, lambda split: _read(*splits[split]))


def _find(folder: Path, stem: str) -> Path | None:
    dotted = stem.replace("-idx", ".idx")  # as some programs unpack it
    paths = (folder / name for name in (stem, dotted, f"{stem}.gz", f"{dotted}.gz"))
    return next((path for path in paths if path.is_file()), None)


def _owner(labels: Path, split: int) -> str | None:
    opening = idx.read_labels(labels)[:10].tolist()
    return next((name for name, known in _OPENINGS.items() if known[split] == opening), None)


def _read(images: Path, labels: Path) -> pr.Split:
    return cached(images, ["idx"], [images, labels], lambda: idx.read_images(images, labels))
