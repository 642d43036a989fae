"""Fetching a published file."""

import contextlib
from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.lock import write_lock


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
    import pooch  # these two are slow to import, and most commands download nothing
    from requests import RequestException

    target = folder / remote.name
    try:
        with write_lock(target):
            if not target.exists():
                known = f"md5:{remote.md5}"
                pooch.retrieve(remote.url, known, remote.name, folder, progressbar=True)
                with contextlib.suppress(OSError):  # pooch's files are private; labs share data
                    target.chmod(folder.stat().st_mode & 0o644)
            elif pooch.file_hash(str(target), "md5") != remote.md5:
                raise pr.InputError(
                    f"{target} is not the file at {remote.url}: its checksum differs. "
                    "Move it away, or give --data another folder."
                )
    except pr.InputError:
        raise
    except (RequestException, ValueError) as error:
        raise pr.MissingDataError(
            f"Cannot download {remote.url}: {str(error).rstrip('.')}. "
            f"Try again, or fetch {remote.name} on another machine and put it in {folder}."
        ) from error
    except OSError as error:
        raise pr.InputError(
            f"Cannot save {remote.name} in {folder}: {error.strerror or error}. "
            "Give --data a writable folder with room for it."
        ) from error
