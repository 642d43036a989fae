"""Sharpness-aware minimisation for pacrobust."""

import pacrobust as pr


@pr.hookimpl
def pacrobust_methods() -> list[pr.Entry]:
    """Offer the class by its import path, so that `pacrobust list` need not import torch."""
    summary = "Sharpness-aware minimisation around any method"
    return [pr.Entry("sam", f"{__name__}.method:Sam", summary)]
