"""A user's examples as a `Split`, or an error that says what was found."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pacrobust.core.data import Split
from pacrobust.errors import InputError, RobustnessWarning
from pacrobust.loading.data_loaders import as_array, read_all

Array: TypeAlias = Tensor | NDArray[Any]
UserData: TypeAlias = tuple[Array, Array | Sequence[int]] | Dataset[Any] | DataLoader[Any] | Split
"""Images in [0, 1] or as uint8, with their labels."""

_ROUNDING = 1e-5
_COLOURS = (1, 3, 4)


@attrs.frozen(eq=False)
class Examples:
    """A user's examples.

    Attributes:
        split: The examples as images. One with fewer axes gains axes of length 1, and
            one with more, such as a volume, has its first axes joined as channels.
        shape: One example's shape as it was given, which is what the user's model takes.
        augmented: Whether reading an example twice gave two different images.
    """

    split: Split
    shape: tuple[int, ...]
    augmented: bool = False

    @property
    def look_channels_last(self) -> bool:
        shape = self.shape
        return len(shape) == 3 and shape[0] > max(_COLOURS) and shape[2] in _COLOURS


def read_examples(data: UserData, *, training: bool = False) -> Examples:
    """Read and check examples.

    Only `training` data may be augmented, and may come from a loader that drops its last batch;
    all of its examples are read.
    """
    augmented = False
    if isinstance(data, Split):
        images, labels = data.read_images(), data.read_labels()
    elif _is_pair(data):
        images, labels = map(as_array, data)  # type: ignore[arg-type]
    else:
        images, labels, augmented = read_all(data, training=training)
    if augmented and not training:
        warnings.warn(
            "The dataset's transform is random, so these are not the test images themselves but "
            "one draw of them. Use a transform without augmentation.",
            RobustnessWarning,
            stacklevel=3,
        )
    _check_shape(images)
    padded = images.reshape(len(images), *[1] * (4 - images.ndim), *images.shape[1:])
    padded = padded.reshape(len(images), -1, *padded.shape[-2:])
    split = Split(_pixels(padded), _labels(labels, len(images)))
    return Examples(split, images.shape[1:], augmented)


def _is_pair(data: object) -> bool:
    return isinstance(data, tuple | list) and len(data) == 2 and hasattr(data[0], "shape")


def _check_shape(images: NDArray[Any]) -> None:
    shape = images.shape
    if not images.size:
        raise InputError(f"There are no images: their shape is {shape}.")
    if images.ndim < 2:
        raise InputError(f"Images need a shape such as (N, channels, height, width), not {shape}.")


def _pixels(images: NDArray[Any]) -> NDArray[Any]:
    if images.dtype.kind not in "biuf":
        raise InputError(f"Images must be numbers, not {images.dtype}.")
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise InputError("The images hold NaN or infinite pixels. Remove those images.")
    if images.dtype != np.uint8 and (low < -_ROUNDING or high > 1 + _ROUNDING):
        remedy = (
            "Divide them by 255."
            if low >= 0 and 16 < high <= 255
            else "They look normalised. Remove that step from the data and make it the model's "
            "first layer, so that a radius is in pixel units."
        )
        raise InputError(
            f"The images have pixels from {low:.4g} to {high:.4g}, but {images.dtype} pixels must "
            f"lie in [0, 1]. {remedy}"
        )
    if 0 < high <= (1 if images.dtype == np.uint8 else 1 / 255 + _ROUNDING):
        raise InputError(
            f"The {images.dtype} images have pixels from {low:.4g} to {high:.4g}, which is black. "
            "White is 255 in uint8 and 1 in floats; were they divided by 255 once too often?"
        )
    return images if images.dtype == np.uint8 else _compact(images)


def _unit_floats(images: NDArray[Any]) -> NDArray[Any]:
    floats = images.astype(np.float32)
    return floats.clip(0, 1, out=floats)


def _compact(images: NDArray[Any]) -> NDArray[Any]:
    """Return floats that were bytes as bytes, so that one dataset has one fingerprint."""
    levels = np.empty(images.shape, np.uint8)
    for start in range(0, len(images), 128):
        rows = slice(start, start + 128)
        floats = _unit_floats(images[rows])
        levels[rows] = np.rint(floats * 255)
        if not np.array_equal(levels[rows] / np.float32(255), floats):
            return _unit_floats(images)
    return levels


def _labels(labels: NDArray[Any], count: int) -> NDArray[np.int64]:
    if labels.ndim not in (1, 2) or len(labels) != count:
        raise InputError(f"{count} images need labels of shape ({count},), not {labels.shape}.")
    if labels.dtype.kind not in "biuf":
        raise InputError(
            f"Labels must be class numbers from 0, not values such as {str(labels.flat[0])!r}."
        )
    whole = np.isfinite(labels) & (labels == np.floor(labels.astype(np.float64)))
    if not whole.all():
        raise InputError(
            f"Labels must be class numbers from 0, but one is {labels[~whole][0]:.4g}. For soft "
            "labels, pass labels.argmax(1)."
        )
    if labels.min() < 0:
        raise InputError(
            f"Labels count from 0, but one is {labels.min():g}. Remove or renumber it."
        )
    if labels.ndim == 2 and labels.shape[1] > 1:
        wrong = np.flatnonzero(labels.sum(1) != 1)
        if len(wrong):
            raise InputError(
                f"The labels have the shape {labels.shape} and are multi-label: {len(wrong)} rows "
                f"do not hold exactly one 1 (row {wrong[0]} sums to {labels[wrong[0]].sum():g}). "
                "Each image needs one class."
            )
        labels = labels.argmax(1)
    return labels.reshape(count).astype(np.int64)
