"""The built-in attacks."""

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_attacks() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return []
