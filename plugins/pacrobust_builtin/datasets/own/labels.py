"""Labels as people have them, made into class numbers from 0."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.own.spellings import cleaned, refuse_missing


def to_labels(values: NDArray[Any], name: str, stated: Collection[str] = ()) -> NDArray[Any]:
    """Return one integer or text for each image, also from a column or from one-hot rows.

    A `stated` class is never taken for a missing value.
    """
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "backslashreplace")
    if values.dtype.kind not in "biufU" or values.ndim not in (1, 2):
        raise pr.InputError(
            f"{name} holds {values.dtype} of shape {values.shape}. "
            "Save one whole number or one text for each image."
        )
    if values.ndim == 2:
        values = values[:, 0] if values.shape[1] == 1 else _from_one_hot(values, name)
    if values.dtype.kind == "U":
        if (blank := np.flatnonzero(np.char.strip(values) == "")).size:
            raise pr.InputError(f"{name} is blank in rows {some(blank)}. Label those images.")
        distinct, positions = np.unique(values, return_inverse=True)
        texts = np.array([cleaned(text) for text in distinct.tolist()], str)[positions]
        refuse_missing(texts.tolist(), list(map(cleaned, stated)), name)
        return texts
    usable = np.isfinite(values) & (values >= 0) & (values < 2.0**63)
    if (bad := values[~usable | (values != np.floor(values.astype(float)))]).size:
        raise pr.InputError(
            f"{name} holds {some(np.unique(bad))}, and a class is a whole number from 0 or a text. "
            "Give those images a class, or remove them."
        )
    return values.astype(np.int64)


def encode_labels(
    columns: Sequence[NDArray[Any]], names: Sequence[str] | None, source: object
) -> tuple[list[NDArray[np.int64]], tuple[str, ...]]:
    """Return each column as class numbers, and the classes' names.

    Without `names`, classes are the distinct labels in sorted order, and are named by them.
    """
    if len({column.dtype.kind for column in columns}) > 1:
        raise pr.InputError(f"{source} has labels both as numbers and as text. Use one kind.")
    distinct = np.unique(np.concatenate(columns))
    text = distinct.dtype.kind == "U"
    if names is None:
        names = [str(label) for label in distinct]
        if not text and distinct[-1] != len(distinct) - 1:
            log.warning(
                "The labels in %s do not count up from 0, so they are renumbered: %s. "
                "Each class keeps its label as its name.",
                *(source, some(f"{label} as {index}" for index, label in enumerate(distinct))),
            )
        return [np.searchsorted(distinct, column) for column in columns], tuple(names)
    known = {cleaned(name) if text else index: index for index, name in enumerate(names)}
    if unknown := [label for label in distinct.tolist() if label not in known]:
        raise pr.InputError(
            f"{source} names {len(names)} classes, counted from 0, and the labels {some(unknown)} "
            "are not among them. Correct the labels or the names."
        )
    numbers = np.array([known[label] for label in distinct.tolist()], dtype=np.int64)
    return [numbers[np.searchsorted(distinct, column)] for column in columns], tuple(names)


def _from_one_hot(values: NDArray[Any], name: str) -> NDArray[Any]:
    if values.dtype.kind == "U" or not np.isin(values, (0, 1)).all():
        raise pr.InputError(
            f"{name} has shape {values.shape} but is not one-hot. Soft labels and multi-label "
            "data are not supported: save one class for each image."
        )
    if (rows := np.flatnonzero(values.sum(axis=1) != 1)).size:
        raise pr.InputError(
            f"{name} is multi-label: rows {some(rows)} have no class or several. "
            "Save one class for each image, for example one column of it."
        )
    return np.asarray(values.argmax(axis=1))
