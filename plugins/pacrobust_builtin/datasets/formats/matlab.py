"""SVHN's MATLAB files, in pieces. SciPy would load the 1.6 GB of the extra split at once.

A version 5 file is a header of 128 bytes and then one element, perhaps deflated, for each
variable. An element is a type, a size and its content. A variable's content is again elements:
flags, dimensions, name, and the values in Fortran order.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.limits import check_expansion
from pacrobust_builtin.datasets.files.messages import reading
from pacrobust_builtin.datasets.formats.stack import Stack, Stream

_HEADER_BYTES = 128
_VERSION_5 = b"\0\1IM"
_TAG = struct.Struct("<II")
_DEFLATED = 15
_DTYPES = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<f4", 9: "<f8", 12: "<i8"}
_MAX_FIELD_BYTES = 1024


def read_svhn(path: Path) -> Iterator[pr.Split]:
    """Yield `X`, of shape (height, width, channels, N), with the labels `y` as they are stored."""
    with reading(path), path.open("rb") as file:
        column, _ = _variable(file, "y", path)
        labels: NDArray[Any] = column.read(0, column.shape[0]).ravel().astype(np.int64)
        images, stream = _variable(file, "X", path)
        for piece in images.pieces("channels-first", labels):
            yield pr.Split(piece.images.swapaxes(2, 3), piece.labels)
        stream.read(_TAG.size)  # past any padding, to where zlib verifies its checksum


def _variable(file: IO[bytes], name: str, path: Path) -> tuple[Stack, Stream]:
    """Open a variable, with its axes reversed."""
    file.seek(0)
    if not file.read(_HEADER_BYTES).endswith(_VERSION_5):
        raise ValueError("it is not a little-endian MATLAB file of version 5 to 7")
    while tag := file.read(_TAG.size):
        kind, size = _TAG.unpack(tag)
        end = file.tell() + size
        stream: Stream = file
        if kind == _DEFLATED:
            stream = io.BufferedReader(_Inflated(file))
            stream.read(_TAG.size)
        _flags, dimensions, found = _field(stream), _field(stream), _field(stream)
        if found == name.encode():
            shape = tuple(np.frombuffer(dimensions, "<u4").tolist()[::-1])
            dtype = np.dtype(_DTYPES[_tag(stream)[0]])
            check_expansion(path, math.prod(shape) * dtype.itemsize)
            return Stack.of_stream(f"'{name}' in {path}", stream, shape, dtype), stream
        file.seek(end)
    raise ValueError(f"it has no variable '{name}'")


def _tag(stream: Stream) -> tuple[int, int, int]:
    """Return the next element's type, its size, and its size with padding."""
    kind, small = struct.unpack("<HH", stream.read(4))
    if small:  # up to four bytes share eight with their tag
        return kind, small, 4
    (size,) = struct.unpack("<I", stream.read(4))
    return kind, size, size + -size % 8


def _field(stream: Stream) -> bytes:
    _, size, padded = _tag(stream)
    if padded > _MAX_FIELD_BYTES:
        raise ValueError("a variable's header is too long")
    return stream.read(padded)[:size]


class _Inflated(io.RawIOBase):
    """The zlib stream that starts where a file stands."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._zlib = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._file.read(1 << 16)
            if block := self._zlib.decompress(packed, len(buffer)):
                buffer[: len(block)] = block
                return len(block)
            if not packed:
                raise ValueError("it ends early")
        return 0
