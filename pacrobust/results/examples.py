"""The record of examples."""

import attrs


@attrs.frozen(kw_only=True, eq=False)
class Examples:
    """A flat record."""

    seconds: float = 0.0
