"""What the check needs of a display."""

import contextlib
from typing import Protocol


class Progress(Protocol):
    """Shows how far the work is."""

    def stage(self, name: str, total: int | None = None) -> contextlib.AbstractContextManager[None]:
        """Show a piece of work of `total` ticks."""

    def tick(self) -> None:
        """Advance the innermost stage."""


class Silent:
    """Shows no progress."""

    def stage(self, name: str, total: int | None = None) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def tick(self) -> None:
        """Show nothing."""
