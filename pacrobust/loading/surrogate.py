"""The network that a transfer attack crafts its points on. It needs none of its own data."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from pacrobust.config.structure import build_component
from pacrobust.core.data import Normalization, Spec, Split
from pacrobust.core.network import Network, build_network
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError
from pacrobust.loading.examples import Examples
from pacrobust.loading.module import adopt
from pacrobust.loading.run import kept_weights, rebuildable_table
from pacrobust.results.store import read_run


def from_run(
    folder: Path, weights: str, shape: tuple[int, int, int], device: torch.device
) -> Network:
    """Build a run's model for images of this shape, and load its weights."""
    run = read_run(folder)
    model = build_component("model", rebuildable_table(run, folder)["model"])
    if (own := tuple(run.provenance.get("shape", shape))) != shape:
        raise InputError(f"{folder} was trained on images of shape {own}, and these have {shape}.")
    channels, height, width = shape
    spec = Spec(
        channels=channels, height=height, width=width, classes=len(run.provenance["classes"])
    )
    normalization = Normalization(**run.provenance["normalization"])
    misfit = f"The weights in {folder} do not fit images of shape {shape}."
    if len(normalization.mean) not in (1, channels):
        raise InputError(misfit)
    network = build_network(model, spec, normalization, Streams(run.seed, device), "float32")
    network = network.normalized_by(normalization, spec)
    try:
        network.module.load_state_dict(kept_weights(folder, None, weights)[0])
    except RuntimeError as error:
        raise InputError(misfit) from error
    return network


def from_module(module: nn.Module, shape: tuple[int, int, int], device: torch.device) -> Network:
    """Copy a user's module. Examples that were padded to three axes are given to it without."""
    blank = Split(np.full((2, *shape), 0.25, np.float32), np.zeros(2, np.int64))
    shapes = [shape[cut:] for cut in range(3) if set(shape[:cut]) <= {1}]
    problems = []
    for taken in shapes:
        try:
            return adopt(module, Examples(blank, taken), device).network
        except InputError as error:
            problems.append(error)
    raise problems[0]
