"""Putting a file's tensors into a module: every one has a place, or the keys are listed."""

from collections.abc import Callable, Collection, Mapping, Sequence

import attrs
import torch
from torch import Tensor, nn

from pacrobust.core.data import Normalization
from pacrobust.errors import InputError

Translation = Callable[[Sequence[str]], Mapping[str, str | None]]

_WRAPPERS = ("module", "_orig_mod")
_CONSTANTS = ("mu", "sigma")
_LISTED = 4


@attrs.frozen(eq=False)
class Matched:
    """A file's tensors under a module's names.

    Attributes:
        weights: A whole state dict for the module.
        ignored: The file's keys that the model says are never used.
        normalization: From the buffers `mu` and `sigma`, in which RobustBench's files state it.
    """

    weights: dict[str, Tensor]
    ignored: list[str]
    normalization: Normalization | None


def match(
    tensors: Mapping[str, Tensor], module: nn.Module, translate: Translation = lambda _: {}
) -> Matched:
    """Match a file's keys to a module's, through wrappers' prefixes and the model's translation."""
    wanted = module.state_dict()
    if tensors.keys() == wanted.keys():
        places, given = {key: key for key in wanted}, dict(tensors)
    else:
        places = {_bare(key): key for key in wanted}
        given = _without_outer_name({_bare(key): t for key, t in tensors.items()}, places)
    normalization = None
    if all(name in given and name not in places for name in _CONSTANTS):
        normalization = Normalization(*(given.pop(name).double().tolist() for name in _CONSTANTS))
    names = {key: key for key in given} | dict(translate(list(given)))
    used = {key: name for key, name in names.items() if name is not None}
    if len(set(used.values())) < len(used) or len(given) + 2 * bool(normalization) < len(tensors):
        raise InputError(
            "The file holds some weights twice, under two names. Save one model alone."
        )
    weights = {places[name]: given[key] for key, name in used.items() if name in places}
    # Files from before torch 0.4.1 lack this counter, which no forward pass reads.
    counters = {key: wanted[key] for key in wanted if key.endswith("num_batches_tracked")}
    weights = counters | weights
    _check_fit(weights, wanted, [key for key, name in used.items() if name not in places])
    return Matched(weights, [key for key in given if key not in used], normalization)


def listed(keys: Collection[str]) -> str:
    """Name the first few keys, and count the rest."""
    more = f" and {len(keys) - _LISTED} more" if len(keys) > _LISTED else ""
    return ", ".join(list(keys)[:_LISTED]) + more


def _bare(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)


def _without_outer_name(given: dict[str, Tensor], places: Collection[str]) -> dict[str, Tensor]:
    """Drop the one attribute, such as `model.`, under which a training wrapper held everything."""
    outer = {key.partition(".")[0] for key in given}
    if len(outer) > 1 or outer & {key.partition(".")[0] for key in places}:
        return given
    return {key.partition(".")[2] or key: tensor for key, tensor in given.items()}


def _check_fit(
    weights: Mapping[str, Tensor], wanted: Mapping[str, Tensor], extra: list[str]
) -> None:
    faults = {
        "missing from the file": [key for key in wanted if key not in weights],
        "not in the model": extra,
        "of another shape": [
            f"{key} is {tuple(tensor.shape)} for the model's {tuple(wanted[key].shape)}"
            for key, tensor in weights.items()
            if not nn.parameter.is_lazy(wanted[key]) and tensor.shape != wanted[key].shape
        ],
    }
    if lines := [f"  {fault}: {listed(keys)}" for fault, keys in faults.items() if keys]:
        raise InputError(
            "The weights do not fit the model.\n" + "\n".join(lines) + "\nCheck --model, its "
            "options and the dataset, or give the weights' own class as --model module:function."
        )
    if broken := [key for key, tensor in weights.items() if torch.isnan(tensor).any()]:
        raise InputError(f"The weights hold NaN, in {listed(broken)}. Use an earlier checkpoint.")
