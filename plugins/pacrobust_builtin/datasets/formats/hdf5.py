"""HDF5 files of arrays."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import h5py
import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.limits import check_expansion
from pacrobust_builtin.datasets.files.messages import reading
from pacrobust_builtin.datasets.formats.stack import Stack


@attrs.frozen
class Hdf5:
    """The named arrays of one file."""

    path: Path

    def names(self) -> list[str]:
        """Return the arrays' names, such as "train/images"."""
        names: list[str] = []
        with self._open() as file:
            file.visit_links(names.append)
            return [name for name in names if not isinstance(file.get(name), h5py.Group)]

    def read(self, key: str) -> NDArray[Any]:
        """Return a small array, such as the labels."""
        with self._open() as file:
            array = self._array(file, key)
            if h5py.check_string_dtype(array.dtype):
                return np.asarray(array.asstr("utf-8")[()], dtype=str)
            return np.asarray(array[()])

    @contextlib.contextmanager
    def stack(self, key: str) -> Iterator[Stack]:
        """Open an array of images."""
        with self._open() as file:
            yield Stack.of_array(f"'{key}' in {self.path}", self._array(file, key))

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        # Through a Python file, HDF5 takes no lock, which many shared mounts would refuse.
        with reading(self.path), self.path.open("rb") as raw, h5py.File(raw) as file:
            yield file

    def _array(self, file: Any, key: str) -> Any:
        linked = isinstance(file.get(key, getlink=True), h5py.ExternalLink)
        if linked or file[key].is_virtual or file[key].external:
            raise pr.InputError(
                f"'{key}' in {self.path} is stored in other files, where a change would go "
                "unnoticed. Copy the array into this one."
            )
        check_expansion(self.path, file[key].nbytes)
        return file[key]
