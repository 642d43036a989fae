"""Memory maps of `.npy` files, in a folder or inside an uncompressed tar file."""

import math
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any

import attrs
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import reading


@attrs.frozen
class NpyFile:
    """So many bytes at a place in a file. `title` names them in messages."""

    path: Path
    offset: int
    size: int
    title: str

    def open(self) -> NDArray[Any]:
        """Map the array, if it holds integers. Nothing is unpickled."""
        with reading(self.title), self.path.open("rb") as file:
            file.seek(self.offset)
            first = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            shape, fortran, dtype = header(file)
            if dtype.kind not in "iu":
                raise pr.InputError(
                    f"{self.title} holds {dtype}, not integers. Replace it with the published file."
                )
            if file.tell() + math.prod(shape) * dtype.itemsize > self.offset + self.size:
                raise ValueError("it is cut short")
            return np.memmap(self.path, dtype, "r", file.tell(), shape, "F" if fortran else "C")


def npy_files(path: Path) -> dict[str, NpyFile]:
    """Return the arrays of a folder or a tar file, by their names without the suffix."""
    with reading(path):
        if path.is_dir():
            files = (file for file in path.glob("*.npy") if file.is_file())
            return {f.stem: NpyFile(f, 0, f.stat().st_size, str(f)) for f in files}
        with tarfile.open(path, "r:") as archive:
            members = [(PurePosixPath(m.name), m) for m in archive if m.isreg()]
    found = {}
    for name, member in members:
        if name.suffix == ".npy":
            if name.stem in found:
                raise pr.InputError(
                    f"{path} holds {name.name} twice. Unpack the one that you mean."
                )
            found[name.stem] = NpyFile(
                path, member.offset_data, member.size, f"{name.name} in {path}"
            )
    return found
