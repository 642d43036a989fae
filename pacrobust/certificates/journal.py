"""How a long certificate shows its progress, and goes on after an interruption."""

import contextlib
from collections.abc import Iterator
from typing import Any


class Journal:
    """Keeps nothing and shows nothing. The runner's journal does both."""

    def load(self, key: str) -> dict[str, Any] | None:
        """Return what was last saved under this key."""
        return None

    def save(self, key: str, content: dict[str, Any], *, final: bool) -> None:
        """Keep a piece of work's state. One that is not final may be passed over."""

    @contextlib.contextmanager
    def stage(self, name: str, total: int) -> Iterator[None]:
        """Show a piece of work of `total` ticks."""
        yield

    def tick(self) -> None:
        """Advance it."""
