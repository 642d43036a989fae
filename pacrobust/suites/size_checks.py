"""Refusing a run that no machine could hold, before any of it is allocated."""

import contextlib

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from pacrobust.config.describe import name_of
from pacrobust.config.settings import RunConfig
from pacrobust.core.data import Spec
from pacrobust.core.interfaces import Model
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError

MAX_PARAMETERS = 10**10
MAX_TENSORS = 10_000
MAX_STEPS = 10**8


class _TooLargeError(InputError):
    pass


def check_steps(config: RunConfig, images: int) -> None:
    """Refuse a schedule whose table of rates would not fit in memory."""
    steps = config.train.epochs * -(-images // config.train.batch_size)
    if steps > MAX_STEPS:
        raise InputError(
            f"Training would take {steps:,} steps, and the limit is {MAX_STEPS:,}. Lower "
            "train.epochs or raise train.batch_size."
        )


def check_model(model: Model, spec: Spec) -> None:
    """Build a model without storage, and stop as soon as it passes a limit."""
    sizes: list[int] = []

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        sizes.append(parameter.numel() + (sizes[-1] if sizes else 0))
        if len(sizes) > MAX_TENSORS or sizes[-1] > MAX_PARAMETERS:
            raise _TooLargeError(
                f"The model '{name_of(model)}' is past the limit of {MAX_PARAMETERS:,} parameters "
                f"in {MAX_TENSORS:,} tensors. Make it narrower or shallower."
            )

    with contextlib.ExitStack() as stack:
        stack.callback(register_module_parameter_registration_hook(count).remove)
        stack.enter_context(Streams(0, torch.device("cpu")).as_global("initialisation"))
        try:
            with torch.device("meta"):
                model.build(spec)
        except _TooLargeError:
            raise
        except Exception:
            return  # Some models need storage to be built, and a true fault recurs in earnest.
