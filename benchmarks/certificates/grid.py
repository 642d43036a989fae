"""Everything that defines a prior, with the values that the search may try.

It was committed before any trial ran. A change to it voids the certificates chosen with it.
"""

import itertools
import math
from typing import Any

FINISHED = 64
"""The most certificates of each kind that are finished and chosen among."""

_SMALL = [{"name": "mlp", "widths": widths} for widths in ([], [16], [32], [64])] + [
    {"name": "cnn", "channels": c, "strides": [stride] * len(c), "kernel": kernel, "widths": widths}
    for c, stride, kernel, widths in itertools.product(
        ([4], [8], [16], [32], [4, 8], [8, 8], [8, 16], [16, 16], [16, 32]),
        (2, 3, 4),
        (3, 4, 5, 7),
        ([], [32], [64]),
    )
]
_LARGER = [{"name": "mlp", "widths": widths} for widths in ([128], [256], [256, 256])] + [
    {"name": "cnn", "channels": channels, "widths": widths, "batch_norm": batch_norm}
    for channels, widths, batch_norm in itertools.product(
        ([8, 16], [16, 32], [32, 32]), ([128], [256]), (False, True)
    )
]

GRIDS: dict[str, dict[str, list[Any]]] = {
    "initial": {
        "model": _SMALL,
        "method.initialise": [False, True],
        "certify.prior_std": [0.02, 0.03, 0.04, 0.06, 0.08, 0.12, 0.16, 0.24],
        "certify.grey": [0.0, 0.1, 0.25, 0.5],
        "certify.verifier": ["ibp", "crown"],
    },
    "trained": {
        "model": _LARGER,
        "method.initialise": [False, True],
        "method.start_epoch": [0, 1],
        "method.ramp_epochs": [2, 4, 8],
        "method.warm_up_weight": [0.0, 0.5],
        "train.epochs": [8, 12, 16, 24, 32],
        "train.lr": [0.001, 0.002, 0.005],
        "certify.prior_share": [0.5, 0.7, 0.8],
        "certify.prior_std": [0.0001, 0.0003, 0.001, 0.003],
        "certify.grey": [0.25, 0.5],
        "certify.verifier": ["ibp", "crown"],
    },
}
"""The rest of a prior is fixed in suite.toml, and its seed is 0."""

_OF_POSTERIORS = ("epochs", "batch_size", "lr", "kl_weight", "kl_ramp", "draws", "draw_size")


def priors(kind: str) -> int:
    """Return J."""
    return FINISHED * math.prod(map(len, GRIDS[kind].values()))


def check(kind: str, trial: dict[str, Any]) -> None:
    """Refuse a trial whose prior is not on the grid. The posterior's settings are free."""
    grid = GRIDS[kind]
    for key, values in grid.items():
        if trial.get(key) not in values:
            raise ValueError(f"{key} = {trial.get(key)} is not on the grid.")
    for key in trial.keys() - grid.keys():
        table, _, name = key.partition(".")
        # The method trains no initial prior, so there it belongs to the posterior.
        is_method = table == "method" and kind == "initial"
        if not (is_method or (table == "certify" and name in _OF_POSTERIORS)):
            raise ValueError(f"{key} would change the prior, and the grid does not have it.")
