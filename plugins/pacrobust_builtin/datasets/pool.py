"""Files of further images for semi-supervised training."""

import functools
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.cache import cached, stamp
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.formats.npz import Npz
from pacrobust_builtin.datasets.formats.pickles import read_pickle
from pacrobust_builtin.datasets.formats.stack import Stack

_FORMATS = (
    "an .npz with `image` and optionally `label`, "
    "or a pickle with `data` and optionally `extrapolated_targets`"
)


def read_pool(path: Path) -> pr.Split:
    """Return a pool's images as a memory map, with their labels if it has any.

    The file is an `.npz` with `image` and optionally `label`, or Carmon et al.'s pickle with
    `data` and `extrapolated_targets`. Labels are kept as they are: they count the run's classes.
    """
    if not path.is_file():
        raise pr.MissingDataError(f"There is no pool at {path}. Put there {_FORMATS}.")
    return _read(path.absolute(), stamp(path))


@functools.lru_cache(maxsize=2)
def _read(path: Path, _stamp: object) -> pr.Split:
    """The runs of a suite share one split, and with it what was found on reading it."""
    if path.suffix.lower() != ".npz" and not zipfile.is_zipfile(path):
        return cached(path, ["pool"], [path], lambda: _from_pickle(path))
    keys = Npz(path).names()
    _require("image", keys, path)
    if unused := [key for key in keys if key not in ("image", "label")]:
        log.warning("Ignored in %s: %s. A pool has `image` and `label`.", path, some(unused))
    return cached(path, ["pool"], [path], lambda: _from_npz(Npz(path)))


def _from_npz(file: Npz) -> Iterator[pr.Split]:
    labels = _labels(file.read("label"), file.path) if "label" in file.names() else None
    with file.stack("image") as stack:
        yield from stack.pieces(labels=labels)


def _from_pickle(path: Path) -> Iterator[pr.Split]:
    with path.open("rb") as file:
        content = read_pickle(file, path)
    _require("data", list(content), path)
    targets = content.get("extrapolated_targets")
    labels = None if targets is None else _labels(np.asarray(targets), path)
    yield from Stack.of_array(f"'data' in {path}", np.asarray(content["data"])).pieces(None, labels)


def _require(key: str, keys: Sequence[str], path: Path) -> None:
    if key not in keys:
        raise pr.InputError(f"{path} holds {some(keys)} but no `{key}`. A pool is {_FORMATS}.")


def _labels(values: NDArray[Any], path: Path) -> NDArray[np.int64]:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    numbers = values.ndim == 1 and values.dtype.kind in "iuf" and np.isfinite(values).all()
    if not numbers or (values < 0).any() or (values % 1).any():
        raise pr.InputError(
            f"The labels in {path} are not one class number, counted from 0, for each image. "
            "Save them so, or leave them out to have a teacher label the pool."
        )
    return values.astype(np.int64)
