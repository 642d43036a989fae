"""From stored pixel values to the range from 0 to 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import pacrobust as pr

PixelRange = tuple[float, float]

_ROUNDING = 1e-5


def check_range(values: NDArray[Any], black_and_white: PixelRange, name: str) -> None:
    """Refuse values that leave the range by more than a rounding error."""
    (black, white), low, high = black_and_white, float(values.min()), float(values.max())
    precision = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0
    slack = max(_ROUNDING, precision) * (white - black) if precision else 0
    if not np.isfinite([low, high]).all():
        raise pr.InputError(f"{name} holds NaN or infinite pixels. Remove those images.")
    if not black - slack <= low <= high <= white + slack:
        raise pr.InputError(
            f"{name} holds {values.dtype} values from {low:g} to {high:g}, but black is {black:g} "
            f"and white is {white:g}. Scale them, or in the `folder` and `arrays` datasets set "
            "pixel_range = [black, white]. Leave normalisation to `mean` and `std`."
        )


def unit_floats(values: NDArray[Any], black_and_white: PixelRange) -> NDArray[np.float32]:
    """Return the values in float32, with black at 0 and white at 1."""
    black, white = black_and_white
    scaled = values if (black, white) == (0, 1) else (values - np.float64(black)) / (white - black)
    floats = scaled.astype(np.float32)
    floats[floats < 0], floats[floats > 1] = 0, 1  # `clip` would turn -0 into 0, a new fingerprint
    return floats
