"""NumPy's `.npz` files, whose arrays `np.load` would read whole."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.archives import open_zip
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
        with open_zip(self.path) as archive, archive.open(f"{key}.npy") as file:
            self._header(file, key)
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)

    @contextlib.contextmanager
    def stack(self, key: str) -> Iterator[Stack]:
        """Open an array of images."""
        name = f"'{key}' in {self.path}"
        with open_zip(self.path) as archive, archive.open(f"{key}.npy") as file:
            shape, fortran, dtype = self._header(file, key)
            if fortran:  # every image is spread over the whole array
                yield Stack.of_array(name, self.read(key))
            else:
                yield Stack.of_stream(name, file, shape, dtype)

    def _header(self, file: IO[bytes], key: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
        first = npy.read_magic(file) == (1, 0)
        header = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
        if header[2].hasobject:
            raise pr.InputError(
                f"'{key}' in {self.path} holds pickled Python objects, which could run code. "
                "Save numbers, or text with `.astype(str)`."
            )
        return header
