"""Telling the user what was wrong with a file, or what was left out."""

import contextlib
import errno
import logging
from collections.abc import Iterable, Iterator

import pacrobust as pr

log = logging.getLogger("pacrobust")

_SHOWN = 5


def some(items: Iterable[object]) -> str:
    """Name the first few items and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + rest


@contextlib.contextmanager
def reading(source: object) -> Iterator[None]:
    """Turn a decoder's failure into an error that names the file."""
    try:
        yield
    except (pr.PacrobustError, MemoryError):
        raise
    except Exception as error:  # on damaged input, decoders raise nearly every type there is
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # the cache is full, and the file is not at fault
        raise pr.InputError(
            f"Cannot read {source}: {str(error).rstrip('.') or type(error).__name__}. "
            "If the file is damaged or incomplete, replace it with a good copy."
        ) from error
