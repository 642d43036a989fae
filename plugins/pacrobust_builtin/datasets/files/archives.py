"""Reading archives. A member's name never becomes a path, so none can write anywhere."""

import contextlib
import gzip
import shutil
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

import pacrobust as pr
from pacrobust_builtin.datasets.files.cache import scratch_file
from pacrobust_builtin.datasets.files.limits import PIECE_BYTES, check_expansion
from pacrobust_builtin.datasets.files.messages import reading, some


@contextlib.contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip file whose members fit the limit. `zipfile` holds each to its stated size."""
    with reading(path), zipfile.ZipFile(path) as archive:
        check_expansion(path, sum(member.file_size for member in archive.infolist()))
        yield archive


def open_stream(path: Path) -> IO[bytes] | gzip.GzipFile:
    """Open a file that may be gzipped. Browsers unpack downloads and keep the name."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


@contextlib.contextmanager
def tar_members(path: Path, names: Sequence[str]) -> Iterator[list[IO[bytes]]]:
    """Yield scratch copies of the regular files with these base names, in that order."""
    with contextlib.ExitStack() as stack:
        copies: dict[str, IO[bytes]] = {}
        for name, member in _regular_files(path):
            if name in copies:
                raise pr.InputError(f"{path} holds {name} twice. Unpack the one that you mean.")
            if name in names:
                copies[name] = stack.enter_context(scratch_file())
                shutil.copyfileobj(member, copies[name])
                copies[name].seek(0)
        if missing := [name for name in names if name not in copies]:
            raise pr.InputError(f"{path} lacks {some(missing)}. Replace it with a whole copy.")
        yield [copies[name] for name in names]


def _regular_files(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with open_stream(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        unpacked = 0
        for member in archive:
            unpacked += tarfile.BLOCKSIZE + member.size
            check_expansion(path, unpacked)
            if member.isreg() and (file := archive.extractfile(member)):
                yield PurePosixPath(member.name).name, file
        # gzip's checksum lies past the last member, where tarfile stops reading.
        while stream.read(PIECE_BYTES):
            check_expansion(path, stream.tell())
