"""The built-in eigenvalue solvers."""

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_estimators() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [
        Entry("lanczos", f"{__name__}.lanczos:Lanczos", "Thick-restart Lanczos in bounded memory"),
        Entry("power", f"{__name__}.power:Power", "Power iteration, as in the dynamics paper"),
    ]
