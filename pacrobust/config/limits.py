"""Upper limits on a run's numbers, far above real use, to catch typos.

A component limits its own options with `at_most`.
"""

import fnmatch
import math

from pacrobust.config.describe import walk
from pacrobust.config.structure import KeyedError

MAX_REAL = 1e12
MAX_COUNTS = {
    10**4: ("probe.density", "probe.density_starts"),
    10**5: ("*.epochs", "*.top", "train.warmup", "probe.draws", "probe.trace_vectors"),
    10**6: ("*.batch_size", "*batches", "*steps"),
    10**7: ("evaluate.pr.draws", "*.draw_size", "check.dr*", "check.probes", "check.after_drop"),
    10**9: ("certify.draws",),
}


def check_limits(settings: object, table: str = "") -> None:
    """Refuse a number that would overflow, exhaust the memory or never be reached."""
    for key, value in walk(settings, table):
        if isinstance(value, int | float) and abs(value) > min(MAX_COUNTS):
            limit = min(_limit_of(key), MAX_REAL if isinstance(value, float) else math.inf)
            if abs(value) > limit:
                raise KeyedError(key, f"{value:,} is past the limit of {limit:,.0f}. Lower it.")


def _limit_of(key: str) -> float:
    for limit, patterns in MAX_COUNTS.items():
        if any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns):
            return limit
    return math.inf
