"""The built-in verifiers."""

from pacrobust import Entry, hookimpl

_VERIFIERS = (
    ("ibp", "ibp:Ibp", "Interval bound propagation, for networks trained to be verified"),
    ("crown", "crown:Crown", "Linear bounds, tighter than ibp, in L∞, L2 and L1"),
    ("exact", "exact:Exact", "A complete answer for small ReLU networks, by SciPy's MILP"),
    ("smoothing", "smoothing:Smoothing", "Randomized smoothing: L2 certificates for any model"),
)


@hookimpl
def pacrobust_verifiers() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [Entry(name, f"{__name__}.{path}", summary) for name, path, summary in _VERIFIERS]
