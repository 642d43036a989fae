"""The built-in datasets."""

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_datasets() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return []
