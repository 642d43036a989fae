"""The record of transfer."""

import attrs


@attrs.frozen(kw_only=True, eq=False)
class TransferOutcome:
    """A flat record."""

    seconds: float = 0.0
