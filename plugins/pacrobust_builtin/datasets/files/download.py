"""Fetching a published file."""

import hashlib
import http.client
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import attrs
from rich import progress
from rich.console import Console

import pacrobust as pr
from pacrobust_builtin.datasets.files.atomic import turn_to_write, writing

_TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 1 << 16


@attrs.frozen
class Remote:
    """A file's address, and the MD5 that is published for it."""

    url: str
    md5: str

    @property
    def name(self) -> str:
        """The file's name."""
        return self.url.rpartition("/")[2]


def fetch(remote: Remote, folder: Path) -> None:
    """Put the file in `folder`, whole and verified, or leave nothing. No file is replaced."""
    target = folder / remote.name
    try:
        with turn_to_write(target):
            if target.exists():
                _check_existing(remote, target)
                return
            with writing(target) as file:
                for block in _verified(remote, folder):
                    file.write(block)
    except OSError as error:
        raise pr.InputError(
            f"Cannot save {remote.name} in {folder}: {error.strerror or error}. "
            "Give --data a writable folder with room for it."
        ) from error


def _md5() -> "hashlib._Hash":
    return hashlib.md5(usedforsecurity=False)


def _check_existing(remote: Remote, target: Path) -> None:
    with target.open("rb") as file:
        if hashlib.file_digest(file, _md5).hexdigest() != remote.md5:
            raise pr.InputError(
                f"{target} is not the file at {remote.url}: its checksum differs. "
                "Move it away, or give --data another folder."
            )


def _verified(remote: Remote, folder: Path) -> Iterator[bytes]:
    digest = _md5()
    try:
        with urllib.request.urlopen(remote.url, timeout=_TIMEOUT_SECONDS) as response:
            for block in _with_progress(remote, response):
                digest.update(block)
                yield block
            if response.length:
                raise OSError(f"the connection closed {response.length:,} bytes early")
    except (OSError, http.client.HTTPException) as error:
        raise _failure(remote, folder, getattr(error, "reason", error)) from error
    if digest.hexdigest() != remote.md5:
        raise _failure(remote, folder, f"its checksum is {digest.hexdigest()}, not {remote.md5}")


def _failure(remote: Remote, folder: Path, cause: object) -> pr.MissingDataError:
    return pr.MissingDataError(
        f"Cannot download {remote.url}: {cause}. "
        f"Try again, or fetch {remote.name} on another machine and put it in {folder}."
    )


def _with_progress(remote: Remote, response: http.client.HTTPResponse) -> Iterator[bytes]:
    """Yield the body, with a bar on a terminal and a line for every tenth in a log."""
    console, total = Console(stderr=True), response.length
    console.out(f"Downloading {remote.url}", highlight=False)
    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task, done = bar.add_task(remote.name, total=total), 0
        while block := response.read(_BLOCK_BYTES):
            before, done = done, done + len(block)
            bar.update(task, completed=done)
            if total and not console.is_terminal and 10 * done // total > 10 * before // total:
                console.out(f"{remote.name}: {done / total:.0%} of {total / 1e6:.1f} MB")
            yield block
