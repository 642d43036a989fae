"""Reading a weights file without running any code in it."""

import json
import pickle
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pacrobust.core.data import Normalization
from pacrobust.errors import InputError, suggest

_NESTING = 3


@attrs.frozen(eq=False)
class WeightsFile:
    """A file's tensors, and what it says of them if pacrobust wrote it."""

    tensors: dict[str, Tensor]
    normalization: Normalization | None = None
    model: dict[str, Any] | None = None
    epoch: int | None = None


def read_weights(path: Path, key: str | None = None) -> WeightsFile:
    """Read safetensors, or a `torch.save` of a state dict. `key` picks one of several in it."""
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if path.suffix == ".safetensors" or start[8:] == b"{":
        if key is not None:
            raise InputError(f"{path} holds one set of weights. Leave out --weights.")
        return _read_safetensors(path)
    found = dict(_state_dicts(_unpickled(path), ""))
    if not found:
        raise InputError(f"{path} holds no state dict. Save model.state_dict() with torch.save.")
    if key is None and len(found) > 1:
        raise InputError(
            f"{path} holds several sets of weights: {', '.join(found)}. Choose with --weights."
        )
    if key is not None and key not in found:
        known = suggest(key, found) if "" not in found else "It holds one set: leave that flag out."
        raise InputError(f"{path} has no weights '{key}'. {known}")
    return WeightsFile(found[key] if key else next(iter(found.values())))


def _read_safetensors(path: Path) -> WeightsFile:
    try:
        tensors = safetensors.torch.load(path.read_bytes())
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get("pacrobust")
        if text is None:
            return WeightsFile(tensors)
        about = json.loads(text)
        normalization = Normalization(about["mean"], about["std"])
        model = dict(about["model"]) if "model" in about else None
        return WeightsFile(tensors, normalization, model, int(about["epoch"]))
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}. Restore it from a copy.") from error


def _unpickled(path: Path) -> object:
    try:
        with warnings.catch_warnings(action="ignore"):  # of protocols, before the error below
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a file that is no checkpoint fails in many ways
        needed = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and needed:
            raise InputError(
                f"{path} holds more than weights ({needed[1]}), and loading that could run code. "
                "If you trust the file, load it yourself and save the model's state_dict() alone."
            ) from error
        raise InputError(
            f"{path} is damaged, or is no file of weights. Give safetensors, or a state dict that "
            "torch.save wrote."
        ) from error


def _state_dicts(value: object, place: str) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """Yield every table of named tensors, under its dotted place."""
    if not isinstance(value, Mapping) or "param_groups" in value:
        return
    if value and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in value.items()):
        if any(tensor.dim() > 1 for tensor in value.values()):
            yield place, dict(value)
    elif place.count(".") < _NESTING:
        for key, item in value.items():
            yield from _state_dicts(item, f"{place}.{key}" if place else str(key))
