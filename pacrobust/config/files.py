"""Reading a suite file as people save it."""

import json
import re
import tomllib
import unicodedata
from pathlib import Path

from pacrobust.config.tables import Table
from pacrobust.errors import InputError

MAX_BYTES = 1 << 20


def read_toml(path: Path) -> Table:
    """Parse a TOML file in UTF-8, UTF-16 or UTF-32, with any line ends."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the suite {path}: {error.strerror}.") from error
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a suite file.")
    try:
        # JSON's rule goes by the byte-order mark and zero bytes, so it never guesses a code page.
        text = re.sub("\r\n?", "\n", raw.decode(json.detect_encoding(raw)))
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}, is not UTF-8. Save the file as UTF-8.") from error
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}\n{_advice(text, error)}") from None


def _advice(text: str, error: Exception) -> str:
    """Name the likeliest cause, above all one that an editor does not show."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if "\0" in line:
        return "That line seems to be UTF-16, as PowerShell's >> writes. Save the file as UTF-8."
    if line.lstrip().startswith("```"):
        return "Remove the lines of backticks that came with the copied text."
    if odd := re.search("[\u00a0\u200b\u202f\ufeff\u2018\u2019\u201c\u201d\u2212]", line):
        return f"That line has a {unicodedata.name(odd[0]).lower()}. Type it again in plain text."
    if word := re.search(r"[=\[,]\s*(True|False|TRUE|FALSE|None|null|nil)\b", line):
        if word[1].lower() in ("true", "false"):
            return f"TOML writes {word[1].lower()} in lower case."
        return f"TOML has no {word[1]}. Leave the key out to keep it unset."
    if re.match(r"\s*\[runs\.[^\"']*\]", line) and "twice" not in str(error):
        return (
            """A run's name with other than letters, digits, - and _ needs quotes: [runs."a/b"]."""
        )
    if re.search(r"[=\[,]\s*-?(\.\d|\d+\.(?!\d))", line):
        return "A number needs a digit on each side of its point, as in 0.1 or 1.0."
    if "twice" in str(error) or "overwrite" in str(error):
        return "That key or table is given earlier too. Give each once."
    return """Text and fractions need quotes ("8/255"), and Windows paths single ones ('C:\\x')."""
