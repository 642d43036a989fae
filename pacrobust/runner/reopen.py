"""A stored run, with its network and its data, for analysis after training."""

import os
from pathlib import Path

import attrs
import safetensors
import safetensors.torch
import torch

from pacrobust.config.settings import RunConfig
from pacrobust.config.structure import build
from pacrobust.core import device as devices
from pacrobust.core.network import Network, build_network
from pacrobust.core.splits import Splits
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError, suggest
from pacrobust.results.run import Run
from pacrobust.results.store import read_run
from pacrobust.runner.folder import RunFolder, Weights, normalization_of
from pacrobust.runner.library import Library, data_folder


@attrs.frozen(eq=False)
class Reopened:
    """A run's results and settings, its images, and one of its networks in float32 eval mode."""

    run: Run
    config: RunConfig
    splits: Splits
    network: Network
    library: Library


def reopen(
    folder: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    weights: str = "last",
    device: str | torch.device | None = None,
) -> Reopened:
    """Open a run's folder at the named weights: "best", "last", "epoch-99" and so on."""
    path = Path(folder).expanduser()
    run, library = read_run(path), Library(data_folder(data))
    config = build(RunConfig, run.config)
    splits = library.splits(config)
    for name, fingerprint in splits.fingerprints.items():
        if run.provenance["fingerprints"][name] != fingerprint:
            raise InputError(
                f"The {name} images under {library.root} are not those that {path} was trained "
                "with. Give its own data folder with --data."
            )
    streams = Streams(run.seed, devices.select(device))
    network = build_network(config.model, splits.spec, normalization_of(run), streams, "float32")
    network.module.load_state_dict(_weights(path, weights))
    return Reopened(run, config, splits, network.eval(), library)


def _weights(folder: Path, name: str) -> Weights:
    """Prefer the checkpoint's copy, which has a checksum."""
    state = RunFolder(folder).load()
    if state and name in state.weights():
        return state.weights()[name]
    saved = {path.stem: path for path in folder.glob("*.safetensors")}
    if name not in saved:
        raise InputError(f"{folder} has no weights '{name}'. {suggest(name, saved)}")
    try:
        return safetensors.torch.load_file(saved[name])
    except safetensors.SafetensorError as error:
        raise InputError(f"{saved[name]} is damaged: {error}. Restore it from a copy.") from error
