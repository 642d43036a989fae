"""Image files with their classes, as a CSV file lists them."""

import csv
import io
import itertools
import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, reading, some
from pacrobust_builtin.datasets.own.listing import Item
from pacrobust_builtin.datasets.own.spellings import cleaned

_REQUIRED = ("path", "label")
_COLUMNS = (*_REQUIRED, "split", "group")


def list_csv(path: Path) -> list[Item]:
    """List the rows. Paths are relative to the file."""
    with reading(path):
        rows, header = _table(_text(path), path)
        items = [_item(header, row, path, rows.line_num) for row in rows if "".join(row).strip()]
    if not items:
        raise pr.InputError(f"{path} lists no images. Add a row for each.")
    if twice := [name for name, count in Counter(item.path for item in items).items() if count > 1]:
        raise pr.InputError(f"{path} lists {some(twice)} more than once. Give each image one row.")
    # A comma is decimal only if every row has it. Otherwise "1,0" may be two labels.
    if all(re.fullmatch(r"\d+,0{1,2}", item.label) for item in items):
        return [attrs.evolve(item, label=item.label.partition(",")[0]) for item in items]
    return items


def _text(path: Path) -> str:
    content = path.read_bytes()
    try:
        # JSON's rule goes by the byte-order mark and zero bytes, so it never guesses a code page.
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise pr.InputError(
            f"{path} is not text in UTF-8. Give a folder of images, or a CSV file saved as UTF-8."
        ) from None


def _table(text: str, path: Path) -> tuple[Any, list[str]]:
    """Return the rows below the header, and the header. A title or `sep=` may precede it."""
    lines = io.StringIO(text, newline="").readlines()
    named = (
        i for i, line in enumerate(lines) if set(_REQUIRED) <= set(re.split(r"\W", line.lower()))
    )
    above = next(named, 0)
    if ignored := [repr(text) for line in lines[:above] if (text := line.strip(",;\t\r\n "))]:
        log.warning("Ignored above the header of %s: %s.", path, some(ignored))
    lines[:above] = [""] * above  # so that the lines keep their numbers
    delimiter = max(",;\t", key="".join(lines[above : above + 1]).count)
    rows = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    return rows, _header(next(itertools.islice(rows, above, None), []), path)


def _header(cells: list[str], path: Path) -> list[str]:
    header = [cell.strip().lower() for cell in cells]
    if any(name not in header for name in _REQUIRED) or any(header.count(n) > 1 for n in _COLUMNS):
        raise pr.InputError(
            f"The first line of {path} names the columns {some(map(repr, cells)) or 'nowhere'}. "
            "It must name path and label, and may name split and group, each once."
        )
    if unused := [repr(name) for name in header if name not in _COLUMNS]:
        log.warning("Ignored columns of %s: %s. Read are %s.", path, some(unused), some(_COLUMNS))
    return header


def _item(header: list[str], row: list[str], path: Path, line: int) -> Item:
    if len(row) != len(header):
        raise pr.InputError(
            f"Line {line} of {path} has {len(row)} cells, not {len(header)}: "
            f"{some(map(repr, row))}. Put quotes around a cell that holds the separator, or remove "
            "a line that is no image."
        )
    cells = {name: cell.strip() for name, cell in zip(header, row, strict=True) if name in _COLUMNS}
    if blank := [name for name, cell in cells.items() if not cell]:
        raise pr.InputError(f"Line {line} of {path} has no {some(blank)}. Fill it in.")
    image = path.parent / os.path.expanduser(cells["path"].replace("\\", "/"))  # noqa: PTH111 (Path's raises)
    return Item(image, cleaned(cells["label"]), cells.get("split", "train"), cells.get("group"))
