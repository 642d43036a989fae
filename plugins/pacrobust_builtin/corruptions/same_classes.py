"""Telling by their pixels whether a user's numbered classes are those of stored images."""

import numpy as np
from numpy.typing import NDArray

import pacrobust as pr

_TRIED = 200
_ALIKE = 0.9  # the correlation of an image with a corrupted or recompressed copy of itself


def compare_labels(own: pr.Split, stored: pr.Split) -> tuple[float, float]:
    """Return the share of `own` images that are among the `stored`, and of those labelled alike."""
    tried = own.take(np.linspace(0, len(own) - 1, min(_TRIED, len(own))).astype(np.int64))
    ours = _directions(tried.read_images())
    alike = np.concatenate([ours @ _directions(chunk).T for chunk in stored.chunks()], axis=1)
    found = alike.max(axis=1) > _ALIKE
    agree = stored.read_labels()[alike.argmax(axis=1)] == tried.read_labels()
    return float(found.mean()), float(agree[found].mean()) if found.any() else 0.0


def _directions(images: NDArray[np.generic]) -> NDArray[np.float32]:
    pixels = images.astype(np.float32)
    rows = (pixels - pixels.mean(axis=(2, 3), keepdims=True)).reshape(len(images), -1)
    scaled: NDArray[np.float32] = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)
    return scaled
