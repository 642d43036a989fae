"""Reading a suite file as people save it."""

import codecs
import re
import tomllib
import unicodedata
from collections.abc import Iterator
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
        text = _decode(raw)
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}, is not UTF-8. Save the file as UTF-8.") from error
    try:
        return parse_toml(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}\n{_advice(text, error)}") from error


def parse_toml(text: str) -> Table:
    """Parse TOML, raising `ValueError` for anything wrong with it."""
    too_deep = ValueError(f"it nests more than {MAX_DEPTH} levels deep")
    # tomllib takes quadratic time and memory over the parts of one dotted key.
    if any(_is_long_key(line) for line in text.split("\n")):
        raise too_deep
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    for depth, key, value in _values(table, 1, ""):
        if depth > MAX_DEPTH:
            raise too_deep
        if isinstance(value, int) and abs(value) >= 2**63:
            raise ValueError(f"'{key}' is too large; whole numbers have at most 63 bits")
    return table


def _is_long_key(line: str) -> bool:
    bare = re.sub(r""""(?:[^"\\]|\\.)*+"?|'[^']*+'?""", "", line).partition("#")[0]
    return any(part.count(".") > 10 * MAX_DEPTH for part in re.split(r"[=,]", bare))


def _decode(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        text = raw.decode("utf-32")
    elif raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = raw.decode("utf-16")
    else:
        text = raw.decode("utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _advice(text: str, error: ValueError) -> str:
    """Name the likeliest cause, above all one that an editor does not show."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if "\0" in line:
        return "That line seems to be UTF-16, as PowerShell's >> writes. Save the file as UTF-8."
    if line.lstrip().startswith("```"):
        return "Remove the lines of backticks that came with the copied text."
    if odd := re.search("[\u00a0\u200b\u202f\ufeff\u2018\u2019\u201c\u201d\u2212]", line):
        return f"That line has a {unicodedata.name(odd[0]).lower()}. Type it again in plain text."
    return """Text and fractions need quotes ("8/255"), and Windows paths single ones ('C:\\x')."""


def _values(value: object, depth: int, key: str) -> Iterator[tuple[int, str, object]]:
    yield depth, key, value
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
        for name, item in items:
            yield from _values(item, depth + 1, name)
