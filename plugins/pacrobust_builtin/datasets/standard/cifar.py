"""CIFAR's own two formats, Python and binary, packed or unpacked."""

import functools
import io
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs
import numpy as np

import pacrobust as pr
from pacrobust_builtin.datasets.files.archives import read_tar
from pacrobust_builtin.datasets.files.cache import cached
from pacrobust_builtin.datasets.files.messages import reading
from pacrobust_builtin.datasets.formats.pickles import read_pickle
from pacrobust_builtin.datasets.formats.stack import Stack
from pacrobust_builtin.datasets.standard.original import Copy
from pacrobust_builtin.datasets.standard.search import Place

SHAPE = (3, 32, 32)
_IMAGE_BYTES = 3 * 32 * 32
# Safari unpacks the gzip layer of a download.
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")


@attrs.frozen(kw_only=True)
class CifarCopies:
    """Finds one format of one CIFAR dataset.

    Attributes:
        archive: The archive's name, without its suffix.
        folder: The folder that the archive unpacks to.
        batches: The files of each split.
        marks: Files that must be there too, where those of the splits could be anyone's.
        label_bytes: The labels before each image of the binary format. Unset: the Python format.
    """

    archive: str
    folder: str
    batches: Mapping[str, tuple[str, ...]]
    marks: tuple[str, ...] = ()
    label_bytes: int | None = None

    def __call__(self, place: Place) -> Iterator[Copy]:
        if self._is_unpacked_in(place.folder):
            yield Copy(place.folder, functools.partial(self._read, place.folder))
        elif not self._is_unpacked_in(place.folder / self.folder):
            for suffix in _ARCHIVE_SUFFIXES:
                if (path := place.folder / f"{self.archive}{suffix}").is_file():
                    yield Copy(path, functools.partial(self._read, path))

    def _is_unpacked_in(self, folder: Path) -> bool:
        names = [*self.batches["train"], *self.batches["test"], *self.marks]
        return all((folder / name).is_file() for name in names)

    def _read(self, path: Path, split: str) -> pr.Split:
        sources = [path / name for name in self.batches[split]] if path.is_dir() else [path]
        return cached(path, [self.archive, split], sources, lambda: self._decode(path, split))

    def _decode(self, path: Path, split: str) -> Iterator[pr.Split]:
        names = self.batches[split]
        files = ((path / n).read_bytes() for n in names) if path.is_dir() else read_tar(path, names)
        for name, content in zip(names, files, strict=True):
            with reading(path / name):
                yield from self._batch(content, str(path / name))

    def _batch(self, content: bytes, name: str) -> Iterator[pr.Split]:
        if self.label_bytes is None:
            batch = read_pickle(io.BytesIO(content), name)
            labels = batch.get("fine_labels", batch.get("labels"))
            if labels is None or "data" not in batch:
                raise ValueError("it is not a CIFAR batch with data and labels")
            pixels = np.asarray(batch["data"])
        else:
            records = np.frombuffer(content, np.uint8)
            if len(records) % (self.label_bytes + _IMAGE_BYTES):
                raise ValueError("it ends in the middle of an image")
            rows = records.reshape(-1, self.label_bytes + _IMAGE_BYTES)
            labels, pixels = rows[:, self.label_bytes - 1], rows[:, self.label_bytes :]
        stack = Stack.of_array(name, pixels.reshape(-1, *SHAPE))
        return stack.pieces("channels-first", np.asarray(labels))
