"""The norms that a threat can have. Their geometry needs torch, and is in `core/norms.py`."""

from typing import Literal

from pacrobust.errors import InputError

NormName = Literal["linf", "l2", "l1"]

SYMBOLS: dict[str, str] = {"linf": "L∞", "l2": "L2", "l1": "L1"}


def norm_symbol(norm: str) -> str:
    """Return a norm as papers write it. One that a later release stored keeps its name."""
    return SYMBOLS.get(norm, norm)


def check_ball(norm: str, radius: float) -> None:
    """Refuse an unknown norm, and a radius that was meant in 255ths."""
    if norm not in SYMBOLS:
        known = " or ".join(map(repr, SYMBOLS))
        raise InputError(f"{norm!r} is no norm that pacrobust knows. Use {known}.")
    if norm == "linf" and radius >= 1:
        raise InputError(
            f"An L∞ radius of {radius:g} covers every image, since pixels run from 0 to "
            f'1. Did you mean "{radius:g}/255"?'
        )
