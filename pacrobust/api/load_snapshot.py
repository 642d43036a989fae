"""`pacrobust.load_snapshot`: a run's trained network with its data."""

import os
from collections.abc import Sequence

import torch

from pacrobust.config.values import to_path
from pacrobust.core.snapshot import Snapshot
from pacrobust.discovery.index import index
from pacrobust.loading.module import with_gradients
from pacrobust.loading.request import Request
from pacrobust.loading.run import open_run


def load_snapshot(
    folder: str | os.PathLike[str],
    weights: str = "best",
    *,
    data: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
    plugins: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
) -> Snapshot:
    """Open a run's weights. The snapshot's `network` is an ordinary module, in eval mode.

    Args:
        folder: One run's folder, such as `runs/quickstart/pgd-at-seed0`.
        weights: "best", "last", "best_ema", "last_ema", or "epoch-99" for one in `train.keep`.
        data: The data folder. The default is `PACROBUST_DATA`, then the user's cache folder.
        device: Such as "cpu" or "cuda:1". The default is the fastest present.
        plugins: Python files with the run's dataset, model or method, if those are not installed.
    """
    for file in [plugins] if isinstance(plugins, str | os.PathLike) else plugins:
        index().add_file(to_path(file))
    request = Request(to_path(folder), weights, data=data, device=device)
    with with_gradients():
        return open_run(request).snapshot
