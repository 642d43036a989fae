"""MNIST's IDX files of unsigned bytes, gzipped or not."""

import contextlib
import math
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.archives import open_stream
from pacrobust_builtin.datasets.files.limits import check_expansion
from pacrobust_builtin.datasets.files.messages import reading
from pacrobust_builtin.datasets.formats.stack import Stack

_UNSIGNED_BYTES = b"\0\0\x08"


def read_labels(path: Path) -> NDArray[np.uint8]:
    """Return a file of labels."""
    with _open(path, dimensions=1) as stack:
        return stack.read(0, stack.shape[0])


def read_images(images: Path, labels: Path) -> Iterator[pr.Split]:
    """Yield a file of images in pieces, with their labels."""
    with _open(images, dimensions=3) as stack:
        yield from stack.pieces(labels=read_labels(labels))


@contextlib.contextmanager
def _open(path: Path, dimensions: int) -> Iterator[Stack]:
    with reading(path), open_stream(path) as stream:
        if stream.read(4) != _UNSIGNED_BYTES + bytes([dimensions]):
            raise ValueError(f"it is not an IDX file of bytes in {dimensions} dimensions")
        shape = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions))
        check_expansion(path, math.prod(shape))
        yield Stack.of_stream(str(path), stream, shape, np.uint8)
        if stream.read(1):  # reaching the end also makes gzip verify its checksum
            raise ValueError("it is longer than its header says")
