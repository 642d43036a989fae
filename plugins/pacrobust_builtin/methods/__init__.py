"""The built-in methods."""

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_methods() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return []
