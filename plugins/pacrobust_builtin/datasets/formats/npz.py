"""NumPy's `.npz` files, whose arrays `np.load` would read whole."""

import contextlib
import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.archives import open_zip
from pacrobust_builtin.datasets.files.cache import scratch_file
from pacrobust_builtin.datasets.formats.stack import Stack


@attrs.frozen
class Npz:
    """The named arrays of one file."""

    path: Path

    def names(self) -> list[str]:
        """Return the arrays' names."""
        with open_zip(self.path) as archive:
            return [name[:-4] for name in archive.namelist() if name.endswith(".npy")]

    def read(self, key: str) -> NDArray[Any]:
        """Return a small array, such as the labels."""
        with self._open(key) as (file, shape, order, dtype):
            values = np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype)
            return np.asarray(values.reshape(shape, order=order))

    @contextlib.contextmanager
    def stack(self, key: str) -> Iterator[Stack]:
        """Open an array of images."""
        name = f"'{key}' in {self.path}"
        with self._open(key) as (file, shape, order, dtype):
            if order == "C":
                yield Stack.of_stream(name, file, shape, dtype)
                return
            # In Fortran order every image is spread over the whole array.
            with scratch_file() as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                yield Stack.of_array(name, np.memmap(copy, dtype, "r", shape=shape, order="F"))

    @contextlib.contextmanager
    def _open(self, key: str) -> Iterator[tuple[Any, tuple[int, ...], Any, np.dtype[Any]]]:
        with open_zip(self.path) as archive, archive.open(f"{key}.npy") as file:
            first = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            shape, fortran, dtype = header(file)
            if dtype.hasobject:
                raise pr.InputError(
                    f"'{key}' in {self.path} holds pickled Python objects, which could run code. "
                    "Save numbers, or text with `.astype(str)`."
                )
            yield file, shape, "F" if fortran else "C", dtype
