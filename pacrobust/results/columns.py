"""A table that grows by rows and is read by columns."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pacrobust.errors import suggest


class Columns(Mapping[str, NDArray[Any]]):
    """NumPy columns of equal length. What was not measured is NaN, or False in a flag.

    Attributes:
        settings: Every table of settings that rows were measured under. The column `settings`
            holds each row's index into it, so that no column mixes two unmarked.
    """

    def __init__(
        self,
        columns: Mapping[str, NDArray[Any]] | None = None,
        settings: list[dict[str, Any]] | None = None,
    ) -> None:
        self._columns = dict(columns or {})
        self.settings = settings or []

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            raise KeyError(f"There is no column '{name}'. {suggest(name, self._columns)}")
        return self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"<{self.rows} rows of {', '.join(self._columns) or 'nothing'}>"

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self._columns.get("settings", ()))

    def merge_equal_settings(self) -> None:
        """Let rows whose tables of settings have become equal share the first of them."""
        if self.rows:
            first = np.array([self.settings.index(table) for table in self.settings])
            self._columns["settings"] = first[self._columns["settings"]]

    def select(self, rows: NDArray[Any] | slice) -> None:
        """Keep only these rows, in this order."""
        self._columns = {name: column[rows] for name, column in self._columns.items()}
        self._columns = self._columns if self.rows else {}

    def append(self, row: Mapping[str, ArrayLike], settings: dict[str, Any]) -> None:
        """Add a row that was measured under these settings."""
        if settings not in self.settings:
            self.settings.append(settings)
        rows = self.rows
        cells = {name: np.asarray(value)[None] for name, value in row.items()}
        cells["settings"] = np.array([self.settings.index(settings)])
        for name in {**self._columns, **cells}:
            old, new = self._columns.get(name), cells.get(name)
            parts = [part for part in (old, new) if part is not None]
            cell = tuple(np.max([part.shape for part in parts], axis=0)[1:])
            self._columns[name] = np.concatenate(
                [
                    _padded(parts[0][:0] if old is None else old, (rows, *cell)),
                    _padded(parts[0][:0] if new is None else new, (1, *cell)),
                ]
            )


def _padded(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if array.shape == shape:
        return array
    padded = np.zeros(shape, bool) if array.dtype == bool else np.full(shape, np.nan)
    padded[tuple(map(slice, array.shape))] = array
    return padded
