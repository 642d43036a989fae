"""Reading a suite file as people save it."""

import codecs
import tomllib
from pathlib import Path

from pacrobust.config.tables import Table
from pacrobust.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32


def read_toml(path: Path) -> Table:
    """Parse a TOML file in UTF-8 or UTF-16, with or without a byte-order mark."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the suite {path}: {error.strerror}.") from error
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a suite file.")
    try:
        return parse_toml(_decode(raw))
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}, is not UTF-8. Save the file as UTF-8.") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}\n"
            """Text and fractions need quotes ("8/255"), and Windows paths single ones ('C:\\x')."""
        ) from error


def parse_toml(text: str) -> Table:
    """Parse TOML, raising `ValueError` for anything wrong with it."""
    try:
        table = tomllib.loads(text)
        deep = _depth(table) > MAX_DEPTH
    except RecursionError:
        deep = True
    if deep:
        raise ValueError(f"it nests more than {MAX_DEPTH} levels deep")
    return table


def _decode(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = raw.decode("utf-16")
    else:
        text = raw.decode("utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _depth(value: object) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, items), default=0)
