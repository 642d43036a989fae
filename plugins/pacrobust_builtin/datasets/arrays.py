"""A user's arrays or tables."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import h5py
import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.cache import cached
from pacrobust_builtin.datasets.files.messages import reading
from pacrobust_builtin.datasets.formats.hdf5 import Hdf5
from pacrobust_builtin.datasets.formats.npz import Npz
from pacrobust_builtin.datasets.formats.parquet import Table
from pacrobust_builtin.datasets.formats.stack import Layout, Stack
from pacrobust_builtin.datasets.own import keys
from pacrobust_builtin.datasets.own.dataset import Collection, OwnDataset
from pacrobust_builtin.datasets.own.labels import encode_labels, to_labels
from pacrobust_builtin.datasets.own.splitting import by_name
from pacrobust_builtin.datasets.own.tables import read_rows


@attrs.frozen(kw_only=True)
class Arrays(OwnDataset):
    """Your own images in an .npz, HDF5 or Parquet file."""

    path: Path = pr.option(doc="An .npz, HDF5 or Parquet file, or a folder of Parquet files.")
    layout: Layout | None = pr.option(
        None, "Position of the channel axis in pixel arrays. Unset: the axis of size 1, 3 or 4."
    )

    def collect(self, stated: Sequence[str]) -> Collection:
        if self.path.is_dir() or self.path.suffix.lower() in (".parquet", ".pq"):
            return self._from_tables(stated)
        if self.path.suffix.lower() == ".npz" or zipfile.is_zipfile(self.path):
            return self._from_arrays(Npz(self.path), stated)
        with reading(self.path):
            if self.path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(self.path):
                return self._from_arrays(Hdf5(self.path), stated)
        raise pr.InputError(
            f"{self.path} is not an .npz, HDF5 or Parquet file. Save one with "
            "`np.savez(path, images=images, labels=labels)`."
        )

    def _from_arrays(self, file: Npz | Hdf5, stated: Sequence[str]) -> Collection:
        self._refuse_decoding_options()
        present = file.names()
        splits = keys.sort_keys(present, self.path)
        raw = {roles["labels"]: file.read(roles["labels"]) for roles in splits.values()}
        names = [_text(file.read(key)).tolist() for key in present if key.lower() in keys.CLASSES]
        columns, classes = encode_labels(
            [
                to_labels(values, f"'{key}' in {self.path}", names[0] if names else stated)
                for key, values in raw.items()
            ],
            names[0] if names else None,
            self.path,
        )
        return Collection(
            {
                name: self._split(file, roles, labels)
                for (name, roles), labels in zip(splits.items(), columns, strict=True)
            },
            classes,
        )

    def _split(self, file: Npz | Hdf5, roles: Mapping[str, str], labels: NDArray[Any]) -> pr.Split:
        def decode() -> Iterator[pr.Split]:
            with file.stack(roles["images"]) as stack:
                yield from stack.pieces(self.layout, pixel_range=self._scale)

        recipe = ["arrays", roles["images"], self.layout, *self._scaling()]
        images = cached(self.path, recipe, [self.path], decode)
        groups = _text(file.read(roles["groups"])) if "groups" in roles else None
        for role, column in (("labels", labels), ("groups", groups)):
            if column is not None and len(column) != len(images):
                raise pr.InputError(
                    f"In {self.path}, '{roles['images']}' has {len(images):,} images but "
                    f"'{roles[role]}' has {len(column):,} values. Give each image one."
                )
        return pr.Split(images.images, labels, groups)

    def _from_tables(self, stated: Sequence[str]) -> Collection:
        rows = read_rows(self.path, stated)
        table, column = rows.table, rows.image_column
        if table.is_encoded(column):
            decoded = cached(
                self.path,
                ["arrays", column, *self._decoding()],
                table.files,
                lambda: self._decode(lambda: table.pictures(column)),
            )
            self._report_skipped(decoded, len(rows.labels), lambda row: f"row {row}")
            kept = decoded.read_labels()
        else:
            self._refuse_decoding_options()
            recipe = ["arrays", column, self.layout, *self._scaling()]
            decoded = cached(self.path, recipe, table.files, lambda: self._pixels(table, column))
            kept = np.arange(len(decoded))
        groups = None if rows.groups is None else rows.groups[kept]
        images = pr.Split(decoded.images, rows.labels[kept], groups)
        return Collection(by_name(images, rows.splits[kept], self.path), rows.classes)

    def _pixels(self, table: Table, column: str) -> Iterator[pr.Split]:
        for block in table.arrays(column):
            stack = Stack.of_array(f"'{column}' in {self.path}", block)
            yield from stack.pieces(self.layout, pixel_range=self._scale)

    def _refuse_decoding_options(self) -> None:
        if self.size or self.channels:
            raise pr.InputError(
                f"`size` and `channels` apply to image files, and {self.path} holds arrays of "
                "pixels. Unset them, and save the arrays in the shape to train on."
            )


def _text(values: NDArray[Any]) -> NDArray[Any]:
    flat = values.ravel()
    return np.char.decode(flat, "utf-8", "replace") if flat.dtype.kind == "S" else flat.astype(str)
