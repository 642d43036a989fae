"""Decoded images on disk, one file a split.

A file holds the pixels, the labels as int64, a JSON description, that description's length, and
a CRC-32 of everything before it. It is named after where its images came from and describes the
state of those files, so a changed source replaces its entry instead of adding one.
"""

import hashlib
import json
import math
import os
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
import platformdirs

import pacrobust as pr
from pacrobust_builtin.datasets.files.atomic import turn_to_write, writing
from pacrobust_builtin.datasets.files.limits import PIECE_BYTES
from pacrobust_builtin.datasets.files.messages import log, reading

# Raise it whenever a reader would give other pixels or labels for the same files.
_VERSION = 1
_NUMBER = struct.Struct("<I")


def cache_folder() -> Path:
    """Return the folder of decoded images."""
    chosen = os.environ.get("PACROBUST_CACHE")
    folder = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("pacrobust")
    return folder / "decoded"


def scratch_file() -> IO[bytes]:
    """Return a nameless file that goes with the process. It is not in /tmp, which may be RAM."""
    return tempfile.TemporaryFile(dir=cache_folder())


def cached(
    origin: Path,
    recipe: Sequence[object],
    sources: Sequence[Path],
    decode: Callable[[], Iterable[pr.Split]],
) -> pr.Split:
    """Return the pieces that `decode` yields as one memory-mapped split, decoding only once.

    Args:
        origin: The file or folder that the images come from.
        recipe: All else that decides the result, such as the split's name and any options.
        sources: Every file that `decode` reads.
        decode: Yields images in order, all of one shape and type.
    """
    name = _digest([str(origin.resolve()), *recipe])
    entry = cache_folder() / f"{name}.images"
    state = _state(origin, sources)
    if (split := _open(entry, state)) is not None:
        return split
    try:
        with turn_to_write(entry):
            if (split := _open(entry, state)) is not None:
                return split
            log.info("Decoding %s into the cache.", origin)
            with writing(entry) as file:
                _write(file, _contents(_checked(origin, decode), state))
                if _state(origin, sources) != state:
                    raise pr.InputError(f"{origin} changed while it was read. Try again.")
            split = _open(entry, state)
    except OSError as error:
        raise pr.InputError(
            f"Cannot write decoded images to {entry.parent}: {error.strerror or error}. "
            "Set PACROBUST_CACHE to a writable folder with room for them."
        ) from error
    if split is None:
        raise pr.InputError(
            f"{entry} does not hold what was just written to it. "
            "Set PACROBUST_CACHE to a folder on another disk."
        )
    return split


def _digest(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(f"{part!a}\n".encode())
    return digest.hexdigest()[:32]


def _state(origin: Path, sources: Sequence[Path]) -> str:
    # Relative names, so that a link to the folder shares its entries.
    folder = origin if origin.is_dir() else origin.parent
    return _digest([_VERSION, *((os.path.relpath(path, folder), _stamp(path)) for path in sources)])


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:  # the decoder says what is wrong with it
        return ()
    # Copying and unpacking can keep a modification time. They cannot keep the change time.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _checked(origin: Path, decode: Callable[[], Iterable[pr.Split]]) -> Iterator[pr.Split]:
    kind = None
    with reading(origin):
        for piece in decode():
            found = f"{piece.images.dtype} of shape {piece.shape}"
            kind = kind or found
            if found != kind:
                raise pr.InputError(f"{origin} mixes images in {kind} and {found}. Use one kind.")
            yield piece
    if kind is None:
        raise pr.InputError(f"{origin} holds no images. Replace it with a copy that does.")


def _contents(pieces: Iterable[pr.Split], state: str) -> Iterator[bytes]:
    count, labels = 0, bytearray()
    for piece in pieces:
        count += len(piece)
        if piece.labels is not None:
            labels += piece.labels.astype("<i8").tobytes()
        yield piece.images.tobytes()
    description = json.dumps(
        {
            "state": state,
            "shape": [count, *piece.shape],
            "dtype": piece.images.dtype.str,
            "labelled": bool(labels),
        }
    ).encode()
    yield bytes(labels) + description + _NUMBER.pack(len(description))


def _write(file: BinaryIO, blocks: Iterable[bytes]) -> None:
    checksum = 0
    for block in blocks:
        file.write(block)
        checksum = zlib.crc32(block, checksum)
    file.write(_NUMBER.pack(checksum))


def _open(entry: Path, state: str) -> pr.Split | None:
    """Return the entry, unless it is absent, stale or damaged."""
    try:
        with entry.open("rb") as file:
            return _map(file, state)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError):
        log.info("The cached images in %s are damaged.", entry)
        return None


def _map(file: BinaryIO, state: str) -> pr.Split | None:
    end = file.seek(-2 * _NUMBER.size, os.SEEK_END)
    (length,), (checksum,) = _NUMBER.iter_unpack(file.read())
    file.seek(end - min(length, 1 << 16))
    description = json.loads(file.read(end - file.tell()))
    if description["state"] != state:
        return None
    if _checksum(file, end + _NUMBER.size) != checksum:
        raise ValueError("wrong checksum")
    shape, dtype = tuple(description["shape"]), np.dtype(description["dtype"])
    file.seek(math.prod(shape) * dtype.itemsize)
    labels = np.fromfile(file, "<i8", shape[0]) if description["labelled"] else None
    return pr.Split(np.memmap(file, dtype, "r", shape=shape), labels)


def _checksum(file: BinaryIO, size: int) -> int:
    file.seek(0)
    checksum = 0
    for start in range(0, size, PIECE_BYTES):
        checksum = zlib.crc32(file.read(min(PIECE_BYTES, size - start)), checksum)
    return checksum
