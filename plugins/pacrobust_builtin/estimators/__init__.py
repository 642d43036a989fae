"""The built-in estimators."""

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_estimators() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return []
