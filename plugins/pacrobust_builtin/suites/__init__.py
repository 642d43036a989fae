"""The built-in suites."""

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_suites() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return []
