"""The norms that a threat can have. Their geometry needs torch, and is in `core/norms.py`."""

from typing import Literal

NormName = Literal["linf", "l2", "l1"]

SYMBOLS: dict[str, str] = {"linf": "L∞", "l2": "L2", "l1": "L1"}


def norm_symbol(norm: str) -> str:
    """Return a norm as papers write it. One that a later release stored keeps its name."""
    return SYMBOLS.get(norm, norm)
