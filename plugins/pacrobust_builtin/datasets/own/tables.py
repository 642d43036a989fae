"""A user's Parquet files, as one table with a label and a split for each row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, reading, some
from pacrobust_builtin.datasets.formats.parquet import Table, tables_in
from pacrobust_builtin.datasets.own import keys
from pacrobust_builtin.datasets.own.labels import encode_labels, to_labels


@attrs.frozen(kw_only=True, eq=False)
class Rows:
    """All that the files say about their images."""

    table: Table
    image_column: str
    labels: NDArray[np.int64]
    classes: tuple[str, ...]
    splits: NDArray[Any]
    groups: NDArray[Any] | None


def read_rows(path: Path, stated: Sequence[str] = ()) -> Rows:
    """Read one file, perhaps with a column `split`, or a folder of files named for their splits."""
    parts = _tables_of(path) if path.is_dir() else {"train": Table((path,))}
    table = Table(tuple(file for part in parts.values() for file in part.files))
    images, labels, groups = (table.find(*n) for n in (keys.IMAGES, keys.LABELS, keys.GROUPS))
    split = table.find("split") if len(parts) == 1 else None
    if images is None or labels is None:
        raise pr.InputError(
            f"{path} has the columns {some(table.columns())}. It needs image and label."
        )
    if unused := [name for name in table.columns() if name not in (images, labels, groups, split)]:
        log.warning("Ignored columns of %s: %s.", path, some(unused))
    names = table.class_names(labels)
    raw = [
        to_labels(part.read(labels), f"'{labels}' in {part.files[0]}", names or stated)
        for part in parts.values()
    ]
    if not all(map(len, raw)):
        raise pr.InputError(f"{path} has a split without rows. Remove or fill it.")
    columns, classes = encode_labels(raw, names, path)
    return Rows(
        table=table,
        image_column=images,
        labels=np.concatenate(columns),
        classes=classes,
        splits=table.read(split) if split else np.repeat(list(parts), list(map(len, raw))),
        groups=table.read(groups) if groups else None,
    )


def _tables_of(folder: Path) -> dict[str, Table]:
    with reading(folder):
        sets = list(tables_in(folder).values())
        files = sorted(folder.glob("*.parquet"))
    if len(sets) != 1 or set(sets[0]) == {"extra"}:
        raise pr.InputError(
            f"{folder} does not hold one set of Parquet files named for their splits, such as "
            "train.parquet and test-00000-of-00001.parquet. Set `path` to their folder, to one "
            "file of arrays, or use the `folder` dataset for image files."
        )
    tables = {name: table for name, table in sorted(sets[0].items()) if name != "extra"}
    for table in tables.values():
        table.check_whole()
    if unused := [f.name for f in files if not any(f in table.files for table in tables.values())]:
        log.warning("Ignored in %s as no train, val or test split: %s.", folder, some(unused))
    return tables
