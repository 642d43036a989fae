"""The record of corruption."""

import attrs


@attrs.frozen(kw_only=True, eq=False)
class CorruptionOutcome:
    """A flat record."""

    seconds: float = 0.0
