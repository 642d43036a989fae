"""The built-in models."""

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_models() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return []
