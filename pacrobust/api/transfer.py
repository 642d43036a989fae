"""`pacrobust.transfer`: the transfer matrix between stored runs."""

import logging
import os
from collections.abc import Sequence
from typing import TypeAlias

import torch

from pacrobust.config.limits import check_limits
from pacrobust.config.structure import at_key, build_component
from pacrobust.config.values import to_path
from pacrobust.core import signals
from pacrobust.core.display import showing
from pacrobust.core.interfaces import Attack
from pacrobust.discovery.index import index
from pacrobust.loading.module import with_gradients
from pacrobust.loading.own_settings import Named
from pacrobust.results.loading import Results, scan
from pacrobust.runs.transfer_matrix import MatrixRun
from pacrobust.runs.transfer_plan import plan

log = logging.getLogger("pacrobust")

Folder: TypeAlias = str | os.PathLike[str]

_ATTACK = {"name": "pgd", "steps": 20}


def transfer(
    folder: Folder,
    *others: Folder,
    attack: Attack | Named | None = None,
    weights: str | None = None,
    norm: str | None = None,
    radius: float | str | None = None,
    data: Folder | None = None,
    device: str | torch.device | None = None,
    plugins: Folder | Sequence[Folder] = (),
    progress: bool = True,
) -> Results:
    """Judge each run on the adversarial examples of every run with the same test images.

    The verdicts are saved in each run's `evaluation[weights].transfer`, where the report finds
    them. Those that are already there are kept.

    Args:
        folder: A folder with runs in or below it.
        others: More of them.
        attack: What crafts the points, as in a suite file. The default is PGD with 20 steps.
        weights: "best", "last", "best_ema" or "last_ema". The default is "best" if all have it.
        norm: The threat's norm. The default is the one that the runs share.
        radius: Its radius, likewise.
        data: The data folder. The default is `PACROBUST_DATA`, then the user's cache folder.
        device: Such as "cpu" or "cuda:1". The default is the fastest present.
        plugins: Python files with plugins that are not installed.
        progress: Whether to show progress on stderr.
    """
    for file in [plugins] if isinstance(plugins, str | os.PathLike) else plugins:
        index().add_file(to_path(file))
    with at_key("attack"):
        chosen = build_component("attack", _ATTACK if attack is None else attack)
    check_limits(chosen, "attack")
    given = {key: value for key, value in (("norm", norm), ("radius", radius)) if value is not None}
    folders = [to_path(each) for each in (folder, *others)]
    with signals.interruptible(), showing(progress) as display, with_gradients():
        found = scan(folders)
        for problem in found.unreadable.values():
            log.warning("A run is left out. %s", problem)
        for matrix in plan(found.runs, chosen, weights, given):
            MatrixRun(matrix=matrix, data=data, device=device, progress=display).complete()
    return Results(scan(folders).runs.values())
