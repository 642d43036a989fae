"""The least margin within a program, by HiGHS through `scipy.optimize.milp`."""

import contextlib
import ctypes
import math
import os
from collections.abc import Iterator

import attrs
import numpy as np
from scipy import optimize

from pacrobust_builtin.bounds.integer.matrices import Vector
from pacrobust_builtin.bounds.integer.program import Program

_TOLERANCE = 1e-6  # HiGHS's, on rows and on integers
_STDOUT = 1


@attrs.frozen(eq=False)
class Answer:
    """What a search found. With no proof and no point, it ran out of time or failed.

    Attributes:
        is_proved: The margin stays above the ceiling everywhere.
        point: Pixels at which it does not.
        margin: The margin there.
    """

    is_proved: bool = False
    point: Vector | None = None
    margin: float = math.nan


def search(
    program: Program,
    label: int,
    other: int,
    *,
    ceiling: float = math.inf,
    gap: float = 0.0,
    seconds: float = math.inf,
) -> Answer:
    """Minimise one logit's lead over another, among the points where it is at most `ceiling`.

    The only proof is that there is no such point. Gaps and bounds, which stop the search once it
    is within the relative `gap` of the least margin, prove nothing.
    """
    coefficients, constant = program.margin(label, other)
    scale = np.abs(coefficients).max() or 1.0
    if not (seconds > 0 and np.isfinite([scale, constant]).all()) or math.isnan(ceiling):
        return Answer()
    costs = coefficients / scale
    low = optimize.LinearConstraint(costs, ub=(ceiling - constant) / scale + _TOLERANCE)
    with _without_stdout():
        result = optimize.milp(
            costs,
            integrality=program.integrality,
            bounds=optimize.Bounds(0, 1),
            constraints=[*program.constraints, low],
            options={"time_limit": seconds, "mip_rel_gap": gap},
        )
    if result.x is not None:
        return Answer(point=program.point(result.x), margin=coefficients @ result.x + constant)
    # SciPy gives a model that HiGHS refused the status of an infeasible one too.
    return Answer(result.status == 2 and result.message.startswith("The problem is infeasible"))


@contextlib.contextmanager
def _without_stdout() -> Iterator[None]:
    """Drop the lines that HiGHS prints from C whatever its options, which would spoil JSON."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # a process may have no stdout
            stack.callback(os.close, saved := os.dup(_STDOUT))
            stack.callback(os.dup2, saved, _STDOUT)
            stack.callback(os.close, nowhere := os.open(os.devnull, os.O_WRONLY))
            if os.name == "posix":
                ctypes.CDLL(None).fflush(None)
                stack.callback(ctypes.CDLL(None).fflush, None)
            os.dup2(nowhere, _STDOUT)
        yield
