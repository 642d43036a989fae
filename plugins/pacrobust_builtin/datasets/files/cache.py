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
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import platformdirs
from boltons.fileutils import atomic_save

import pacrobust as pr
from pacrobust_builtin.datasets.files.limits import PIECE_BYTES
from pacrobust_builtin.datasets.files.lock import write_lock
from pacrobust_builtin.datasets.files.messages import log, reading

# Raise it whenever a reader would give other pixels or labels for the same files.
_VERSION = 1
_NUMBER = struct.Struct("<I")


def cache_folder() -> Path:
    """Return the folder of decoded images."""
    chosen = os.environ.get("PACROBUST_CACHE")
    folder = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("pacrobust")
    return folder / "decoded"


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
        with write_lock(entry) as locked:
            if (split := _open(entry, state)) is not None:
                return split
            log.info("Decoding %s into the cache.", origin)
            for leftover in entry.parent.glob(f".{entry.name}.*.part") if locked else ():
                leftover.unlink()  # of a process that was killed
            _write(entry, _contents(_checked(origin, decode), state))
            if _state(origin, sources) != state:
                entry.unlink()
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
    return _digest([_VERSION, *((os.path.relpath(path, folder), stamp(path)) for path in sources)])


def stamp(path: Path) -> tuple[int, ...]:
    """Return what changes whenever a file's content does."""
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
    shape, dtype = [count, *piece.shape], piece.images.dtype.str
    facts = {"state": state, "shape": shape, "dtype": dtype, "labelled": bool(labels)}
    description = json.dumps(facts).encode()
    yield bytes(labels) + description + _NUMBER.pack(len(description))


def _write(entry: Path, blocks: Iterable[bytes]) -> None:
    part, checksum = entry.with_name(f".{entry.name}.{uuid.uuid4().hex}.part"), 0
    entry.unlink(missing_ok=True)  # a stale entry would double the room needed
    try:
        with atomic_save(str(entry), part_file=part.name) as file:
            for block in blocks:
                file.write(block)
                checksum = zlib.crc32(block, checksum)
            file.write(_NUMBER.pack(checksum))
    finally:
        part.unlink(missing_ok=True)  # boltons leaves it on a full disk


def _open(entry: Path, state: str) -> pr.Split | None:
    """Return the entry, unless it is absent, stale or damaged."""
    try:
        content = np.memmap(entry, np.uint8, "r")
        length, checksum = content[-8:].view("<u4").tolist()
        description = json.loads(content[-8 - min(length, 1 << 16) : -8].tobytes())
        if description["state"] != state:
            return None
        found = 0
        for start in range(0, len(content), PIECE_BYTES):  # in pieces, so that Ctrl-C is heard
            found = zlib.crc32(content[:-4][start : start + PIECE_BYTES].data, found)
        if found != checksum:
            raise ValueError("wrong checksum")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError):
        log.info("The cached images in %s are damaged.", entry)
        return None
    shape, dtype = description["shape"], np.dtype(description["dtype"])
    images, labels = np.split(content[: -8 - length], [math.prod(shape) * dtype.itemsize])
    return pr.Split(
        images.view(dtype).reshape(shape),
        np.array(labels).view("<i8") if description["labelled"] else None,
    )
