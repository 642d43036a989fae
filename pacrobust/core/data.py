"""What a dataset hands to the engine."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.config.settings import Augmentation
from pacrobust.errors import InputError

_CHUNK_BYTES = 1 << 22


@attrs.frozen(eq=False)
class Split:
    """Images with their labels.

    Attributes:
        images: Shape (N, channels, height, width); uint8, or float32 in [0, 1]. May be a memory
            map, or a transposed view of one: it is read piece by piece and never copied whole.
        labels: Shape (N,), counted from 0. `None` for unlabelled images.
        groups: Shape (N,). Images of one group, such as a patient, stay in one split.
        rows: The rows of those arrays that belong to this split; `None` for all. `take` sets it.
    """

    images: NDArray[Any]
    labels: NDArray[Any] | None = None
    groups: NDArray[Any] | None = None
    rows: NDArray[np.int64] | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.images, np.ndarray) or self.images.ndim != 4:
            raise InputError(
                "Images must be a NumPy array of shape (N, channels, height, width), not "
                f"{type(self.images).__name__} of shape {np.shape(self.images)}."
            )
        if self.images.dtype not in (np.uint8, np.float32):
            raise InputError(f"Images must be uint8 or float32, not {self.images.dtype}.")
        for name, column in (("labels", self.labels), ("groups", self.groups)):
            if column is not None and np.shape(column) != (len(self.images),):
                raise InputError(
                    f"{len(self.images)} images need {name} of shape ({len(self.images)},), "
                    f"not {np.shape(column)}."
                )
        if self.labels is not None and not np.issubdtype(self.labels.dtype, np.integer):
            raise InputError(f"Labels must be integers from 0, not {self.labels.dtype}.")

    def __len__(self) -> int:
        return len(self.images if self.rows is None else self.rows)

    @property
    def shape(self) -> tuple[int, int, int]:
        """One image's (channels, height, width)."""
        _, channels, height, width = self.images.shape
        return channels, height, width

    def take(self, positions: NDArray[Any]) -> Self:
        """Return the examples at these positions, without copying an image."""
        return attrs.evolve(self, rows=self._rows()[positions])

    def read_images(self, positions: NDArray[Any] | slice = slice(None)) -> NDArray[Any]:
        """Copy the images at these positions into memory."""
        rows = positions if self.rows is None else self.rows[positions]
        if isinstance(rows, slice):
            return np.array(self.images[rows], order="C")
        return np.ascontiguousarray(self.images[rows])  # choosing rows has copied them already

    def read_labels(self) -> NDArray[np.int64]:
        """Return this split's labels."""
        if self.labels is None:
            raise InputError("These images have no labels. Only a pool may be unlabelled.")
        return np.asarray(self.labels[self._rows()], dtype=np.int64)

    def read_groups(self) -> NDArray[Any] | None:
        """Return this split's groups, if it has any."""
        return None if self.groups is None else np.asarray(self.groups[self._rows()])

    def with_labels(self, labels: NDArray[Any] | None) -> Self:
        """Return the same images under other labels, or under none."""
        if labels is None:
            return attrs.evolve(self, labels=None)
        column = np.zeros(len(self.images), dtype=np.int64)
        column[self._rows()] = labels
        return attrs.evolve(self, labels=column)

    def chunks(self) -> Iterator[NDArray[Any]]:
        """Yield all images in order, a bounded piece at a time."""
        size = max(1, _CHUNK_BYTES // (int(np.prod(self.shape)) * self.images.itemsize))
        for start in range(0, len(self), size):
            yield self.read_images(slice(start, start + size))

    def fingerprint(self) -> str:
        """Return a hash of the pixels and labels in order, whatever file they came from."""
        digest = hashlib.sha256(repr((self.shape, self.images.dtype.name)).encode())
        for chunk in self.chunks():
            digest.update(chunk.data)
        if self.labels is not None:
            digest.update(self.read_labels().data)
        return digest.hexdigest()[:16]

    def _rows(self) -> NDArray[np.int64]:
        return np.arange(len(self.images)) if self.rows is None else self.rows


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(float(value) for value in np.ravel(values))


@attrs.frozen
class Normalization:
    """The mean and standard deviation of each channel, or one of each for all channels."""

    mean: tuple[float, ...] = attrs.field(default=(0.0,), converter=_floats)
    std: tuple[float, ...] = attrs.field(default=(1.0,), converter=_floats)

    def __attrs_post_init__(self) -> None:
        if not (np.isfinite(self.mean + self.std).all() and min(self.std, default=0) > 0):
            raise InputError(f"A normalisation needs finite values and a std above 0: {self}.")


@attrs.frozen(kw_only=True, eq=False)
class Data:
    """A whole dataset.

    Attributes:
        train: The training split. The engine takes validation images and subsets from it.
        test: The test split.
        classes: The name of each label.
        normalization: What the engine applies inside the network.
        augment: The augmentation of runs that name none.
        validation: The dataset's own validation split, if it has one.
        extra: Further splits by name, which a method may use as a pool.
    """

    train: Split
    test: Split
    classes: tuple[str, ...]
    normalization: Normalization = Normalization()
    augment: tuple[Augmentation, ...] = ()
    validation: Split | None = None
    extra: Mapping[str, Split] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Spec:
    """The shape of a model's input and output."""

    channels: int
    height: int
    width: int
    classes: int
