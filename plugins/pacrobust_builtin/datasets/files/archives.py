"""Reading archives. A member's name never becomes a path, so none can write anywhere."""

import contextlib
import gzip
import os
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

import pacrobust as pr
from pacrobust_builtin.datasets.files.limits import check_expansion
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


def read_tar(path: Path, names: Sequence[str]) -> list[bytes]:
    """Return the contents of the regular files with these base names, in that order."""
    contents: dict[str, bytes] = {}
    with open_stream(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            check_expansion(path, member.offset_data + member.size)
            name = PurePosixPath(member.name).name
            if name in names and member.isreg() and (file := archive.extractfile(member)):
                if name in contents:
                    raise pr.InputError(f"{path} holds {name} twice. Unpack the one that you mean.")
                contents[name] = file.read()
        stream.seek(0, os.SEEK_END)  # gzip's checksum lies past the last member
    if missing := [name for name in names if name not in contents]:
        raise pr.InputError(f"{path} lacks {some(missing)}. Replace it with a whole copy.")
    return [contents[name] for name in names]
