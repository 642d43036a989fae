"""Parquet tables of images, as Hugging Face writes them."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.limits import PIECE_BYTES, check_expansion
from pacrobust_builtin.datasets.files.messages import reading, some
from pacrobust_builtin.datasets.formats.pictures import Picture

_FILE_NAME = re.compile(
    r"(?P<prefix>[^.].*?[-_.])??(?P<split>train|test|val|valid|validation|extra)"
    r"([-_](?P<shard>\d+)(-of-(?P<shards>\d+)(-\w+)?)?)?\.parquet",
    re.IGNORECASE,
)
_MAX_BATCH_ROWS = 1024


@attrs.frozen
class Table:
    """The rows of one or more files, in order."""

    files: tuple[Path, ...]

    def check_whole(self) -> None:
        """Refuse files that are too few, or too many, to be the shards of one split."""
        names = [match for file in self.files if (match := _FILE_NAME.fullmatch(file.name))]
        count = len(self.files)
        if (
            any(int(name["shards"] or count) != count for name in names)
            or (count > 1 and not all(name["shard"] for name in names))
            or len({int(name["shard"] or 0) for name in names}) < len(names)
        ):
            raise pr.InputError(
                f"{some(file.name for file in self.files)} in {self.files[0].parent}: these are "
                "not the shards of one split. Add those that are missing, or remove the strays."
            )

    def columns(self) -> list[str]:
        """Return the columns' names."""
        return list(self._schema().names)

    def find(self, *names: str) -> str | None:
        """Return the first of these columns that there is, in any letter case."""
        columns = {column.lower(): column for column in self.columns()}
        return next((columns[name] for name in names if name in columns), None)

    def class_names(self, column: str) -> tuple[str, ...] | None:
        """Return the names that the metadata gives to a column's numbers, the same in all files."""
        found = set()
        for path in self.files:
            with _open(path) as file:
                metadata = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
                names = metadata.get("info", {}).get("features", {}).get(column, {}).get("names")
                found.add(tuple(map(str, names)) if names else None)
        if len(found) > 1:
            raise pr.InputError(
                f"{some(self.files)} name their classes differently. Export them together."
            )
        return found.pop()

    def read(self, column: str) -> NDArray[Any]:
        """Return a small column, such as the labels."""
        return np.concatenate(list(self.arrays(column)) or [np.zeros(0, np.int64)])

    def is_encoded(self, column: str) -> bool:
        """Say whether a column holds image files, as opposed to arrays of pixels."""
        kind = self._schema().field(column).type
        return pa.types.is_struct(kind) or kind in (pa.binary(), pa.large_binary())

    def pictures(self, column: str) -> Iterator[Picture]:
        """Yield a column of image files, each as bytes or as `{bytes, path}`."""
        for path, start, batch in self._batches(column):
            for row, value in enumerate(batch.to_pylist(), start):
                content = value.get("bytes") if isinstance(value, dict) else value
                if not isinstance(content, bytes):
                    raise pr.InputError(
                        f"Row {row} of {path} has no image file's bytes in '{column}'. "
                        "Export the table with its images embedded."
                    )
                yield Picture(f"row {row} of {path}", content)

    def arrays(self, column: str) -> Iterator[NDArray[Any]]:
        """Yield a column of numbers, text, nested lists or tensors, some rows at a time."""
        for path, _, batch in self._batches(column):
            with reading(f"'{column}' in {path}"):
                yield _to_numpy(batch, f"'{column}' in {path}")

    def _schema(self) -> Any:
        with _open(self.files[0]) as file:
            return file.schema_arrow

    def _batches(self, column: str) -> Iterator[tuple[Path, int, Any]]:
        for path in self.files:
            with _open(path) as file:
                if column not in file.schema_arrow.names:
                    raise pr.InputError(f"{path} lacks the column '{column}'. Export it again.")
                rows = PIECE_BYTES * file.metadata.num_rows // max(1, _unpacked_size(file))
                start = 0
                for batch in file.iter_batches(
                    min(max(rows, 1), _MAX_BATCH_ROWS), columns=[column], use_threads=False
                ):
                    yield path, start, batch.column(0)
                    start += batch.num_rows


def tables_in(folder: Path) -> dict[str, dict[str, Table]]:
    """Return a folder's tables by what their names have before the split's, and by split."""
    shards: dict[str, dict[str, list[tuple[int, Path]]]] = defaultdict(lambda: defaultdict(list))
    for path in folder.iterdir():
        if match := _FILE_NAME.fullmatch(path.name):
            split = match["split"].lower()
            split = "validation" if split.startswith("val") else split
            shards[match["prefix"] or ""][split].append((int(match["shard"] or 0), path))
    return {
        prefix: {
            split: Table(tuple(path for _, path in sorted(files)))
            for split, files in splits.items()
        }
        for prefix, splits in sorted(shards.items())
    }


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Any]:
    with (
        reading(path),
        pq.ParquetFile(
            path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        ) as file,
    ):
        check_expansion(path, _unpacked_size(file))
        yield file


def _unpacked_size(file: Any) -> int:
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    return sum(group.total_byte_size for group in groups)


def _to_numpy(values: Any, name: str) -> NDArray[Any]:
    shape = [len(values)]
    while True:
        if values.null_count:
            raise pr.InputError(f"{name} has empty cells. Fill them, or remove their rows.")
        if isinstance(values, pa.FixedShapeTensorArray):
            return np.asarray(values.to_numpy_ndarray())
        if not isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            array = np.asarray(values.to_numpy(zero_copy_only=False))
            return (array.astype(str) if array.dtype.hasobject else array).reshape(shape)
        lengths = values.value_lengths().unique().to_pylist()
        if len(lengths) != 1:
            raise pr.InputError(
                f"{name} holds lists of different lengths. Images need one shape, and one label "
                "each: multi-label data is not supported."
            )
        shape += lengths
        values = values.flatten()
