"""The built-in attacks."""

from pacrobust import Entry, hookimpl

_ATTACKS = (
    ("fgsm", "fgsm:Fgsm", "One gradient step"),
    ("pgd", "pgd:Pgd", "Projected gradient ascent"),
    ("random", "noise:Noise", "Uniform, Gaussian or Laplace noise"),
)


@hookimpl
def pacrobust_attacks() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [Entry(name, f"{__name__}.{path}", summary) for name, path, summary in _ATTACKS]
