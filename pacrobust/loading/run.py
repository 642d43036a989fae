"""A stored run, with its network and its data, for analysis after training."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import torch

from pacrobust.assembly.datasets import DatasetCache, data_folder
from pacrobust.config.settings import RunConfig
from pacrobust.config.structure import build
from pacrobust.core import device as devices
from pacrobust.core.network import Network, build_network
from pacrobust.core.splits import Splits
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError, suggest
from pacrobust.loading.state_dicts import read_weights
from pacrobust.results.run import Run
from pacrobust.results.store import read_run
from pacrobust.storage.folder import RunFolder, State, Weights, normalization_of


@attrs.frozen(eq=False)
class Reopened:
    """A run's results and settings, its images, and one of its networks in float32 eval mode.

    Attributes:
        epoch: The epoch that ended at these weights.
        state: The run's checkpoint, if the folder still has it.
    """

    run: Run
    config: RunConfig
    splits: Splits
    network: Network
    datasets: DatasetCache
    epoch: int
    state: State | None


def reopen(
    folder: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    weights: str = "last",
    device: str | torch.device | None = None,
    dataset: Mapping[str, Any] | None = None,
) -> Reopened:
    """Open a run's folder at the named weights: "best", "last", "epoch-99" and so on.

    `dataset` stands in for the run's own table, for files that have moved. The images must match.
    """
    path = Path(folder).expanduser()
    run, datasets = read_run(path), DatasetCache(data_folder(data))
    check_reopenable(run, path)
    state = RunFolder(path).load()
    tensors, epoch = _weights(path, state, weights)
    config = build(RunConfig, run.config | ({"dataset": dataset} if dataset else {}))
    splits = datasets.splits(config)
    for name, fingerprint in splits.fingerprints.items():
        if run.provenance["fingerprints"][name] != fingerprint:
            raise InputError(
                f"The {name} images under {datasets.root} are not those that {path} was trained "
                "with. Give its own data folder with --data."
            )
    streams = Streams(run.seed, devices.select(device))
    network = build_network(config.model, splits.spec, normalization_of(run), streams, "float32")
    network.module.load_state_dict(tensors)
    return Reopened(run, config, splits, network.eval(), datasets, epoch, state)


def check_reopenable(run: Run, folder: Path) -> None:
    """Refuse a run from a user's own loop, whose model and data no table can rebuild."""
    if run.provenance.get("tracked"):
        raise InputError(
            f"{folder} was written by a Tracker, so pacrobust cannot rebuild its model or data. "
            f"Name {folder / 'last.safetensors'}, with --model module:function and --dataset."
        )


def _weights(folder: Path, state: State | None, name: str) -> tuple[Weights, int]:
    """Return weights with their epoch. Prefer the checkpoint's copy, which has a checksum."""
    if state and name in state.weights():
        return state.weights()[name], state.run.best_epochs.get(name, state.run.epochs.rows - 1)
    saved = {path.stem: path for path in folder.glob("*.safetensors")}
    if name not in saved:
        raise InputError(
            f"{folder} has no weights '{name}'. {suggest(name, saved)} A run saves other epochs "
            "only if train.keep lists them."
        )
    file = read_weights(saved[name])
    if file.epoch is None:
        raise InputError(f"{saved[name]} is not one of this run's own files. Name it as a file.")
    return file.tensors, file.epoch
