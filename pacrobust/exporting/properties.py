"""One image's robustness in VNN-LIB. A property states the failure, so `unsat` means robust."""

import functools
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

INPUT, OUTPUT = "X", "Y"


def property_text(
    image: NDArray[np.float32], label: int, classes: int, radius: float, version: int
) -> str:
    """Ask for a point of the image's L∞ box at which another class ties or wins."""
    if version == 1:
        pixels = [f"{INPUT}_{i}" for i in range(image.size)]
        logits = [f"{OUTPUT}_{i}" for i in range(classes)]
        lines = [f"(declare-const {name} Real)" for name in (*pixels, *logits)]
    else:
        pixels = [f"{INPUT}{list(place)}" for place in np.ndindex(1, *image.shape)]
        logits = [f"{OUTPUT}[0, {i}]" for i in range(classes)]
        lines = [
            "(vnnlib-version <2.0>)",
            "(declare-network model",
            f"    (declare-input {INPUT} float32 {[1, *image.shape]})",
            f"    (declare-output {OUTPUT} float32 {[1, classes]})",
            ")",
        ]
    for name, value in zip(pixels, image.ravel().tolist(), strict=True):
        lower, upper = pixel_bounds(value, radius)
        lines += [f"(assert (<= {name} {upper}))", f"(assert (>= {name} {lower}))"]
    rivals = [f"(>= {name} {logits[label]})" for i, name in enumerate(logits) if i != label]
    if len(rivals) == 1:
        lines.append(f"(assert {rivals[0]})")
    else:
        # Version 1's parsers expect an `and` in each case, and version 2's refuse one of one term.
        cases = [f"(and {rival})" if version == 1 else rival for rival in rivals]
        lines += ["(assert (or", *(f"    {case}" for case in cases), "))"]
    return "\n".join([*lines, ""])


@functools.lru_cache(maxsize=1024)
def pixel_bounds(value: float, radius: float) -> tuple[str, str]:
    """Return the nearest float32 values outside the interval cut to [0, 1], with every digit.

    So a verifier reads the same box in single precision, double precision or rationals.
    """
    lower = max(Fraction(value) - Fraction(radius), Fraction(0))
    upper = min(Fraction(value) + Fraction(radius), Fraction(1))
    return _digits(_rounded(lower, -math.inf)), _digits(_rounded(upper, math.inf))


def _rounded(exact: Fraction, towards: float) -> float:
    nearest = np.float32(float(exact))
    is_inside = float(nearest) < exact if towards > 0 else float(nearest) > exact
    return float(np.nextafter(nearest, np.float32(towards)) if is_inside else nearest)


def _digits(value: float) -> str:
    text = f"{Decimal(value):f}"
    return text if "." in text else f"{text}.0"
