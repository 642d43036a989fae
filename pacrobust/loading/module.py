"""The snapshot of a user's module: a private copy, checked against their examples."""

import contextlib
import itertools
from collections.abc import Collection, Iterator

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from pacrobust.core import device as devices
from pacrobust.core.adapter import Adapter
from pacrobust.core.copying import private_copy, untouched
from pacrobust.core.data import Data, Normalization, Spec, Split
from pacrobust.core.dynamics import Dynamics
from pacrobust.core.feed import training_feed, training_source
from pacrobust.core.network import Network
from pacrobust.core.plain_setup import PlainSetup
from pacrobust.core.precision import true_float32
from pacrobust.core.snapshot import Snapshot, TrainingState
from pacrobust.core.source import to_unit_range
from pacrobust.core.splits import Splits
from pacrobust.core.streams import Streams
from pacrobust.core.weight_norm import PlainWeightNorm
from pacrobust.errors import InputError
from pacrobust.loading.examples import Examples
from pacrobust.loading.own_settings import OwnSettings

_TRIAL_IMAGES = 8
_RAW_PIXELS = Normalization()
_PROBABILITIES = (
    "The model returns probabilities, so their logarithms stand in for logits. Where a softmax "
    "saturates it has no gradient, and robust accuracy is then too high. Return the logits."
)
_LOW_PRECISION = (
    "The model does not run in float32, so it is measured in {}. Rounding can hide gradients and "
    "make robust accuracy too high. Remove the casts from its forward."
)


@attrs.frozen(eq=False)
class Adopted:
    """A copy of a user's model in eval mode, its shapes, and what the user should hear of it."""

    network: Network
    spec: Spec
    warnings: list[str]

    def check_labels(self, split: Split) -> None:
        """Refuse labels that the model has no logit for."""
        labels = split.read_labels()
        if labels.max() >= self.spec.classes:
            raise InputError(
                f"The labels run from {labels.min()} to {labels.max()}, but the model has "
                f"{self.spec.classes} logits, for the classes 0 to {self.spec.classes - 1}."
            )

    def splits(self, **given: Split) -> Splits:
        """Return the `train`, `validation` and `test` images. Those not given are empty."""
        empty = next(iter(given.values())).take(np.zeros(0, np.int64))
        train, validation, test = (given.get(n, empty) for n in ("train", "validation", "test"))
        data = Data(train=train, test=test, classes=tuple(map(str, range(self.spec.classes))))
        return Splits(data, train, validation, test, empty)

    def snapshot(
        self,
        splits: Splits,
        settings: OwnSettings,
        dynamics: Dynamics | None = None,
        epoch: int | None = None,
    ) -> Snapshot:
        """Return the copy's snapshot. Without `dynamics` it stands at the first step of SGD."""
        network, train = self.network, settings.train
        streams = Streams(settings.seed, network.device)

        def restore() -> TrainingState:
            source = training_source(splits.train, network, train.batch_size, own_loop=True)
            setup = PlainSetup(self.spec, network.device)
            feed = training_feed(settings.method, source, train, streams, setup)
            sgd = dynamics or Dynamics.of(train, np.array([train.lr]))
            if settings.drop_last and len(feed.source) >= train.batch_size:
                sgd = attrs.evolve(sgd, epoch_steps=len(feed.source) // train.batch_size)
            return TrainingState(settings=train, feed=feed, dynamics=sgd)

        return Snapshot(
            network=network,
            splits=splits,
            threat=settings.threat,
            method=settings.method,
            epoch=epoch,
            step=len(dynamics.rates) if dynamics else 0,
            warnings=tuple(self.warnings),
            streams=streams,
            attack=settings.evaluate.attack,
            restore=restore,
        )


@contextlib.contextmanager
def with_gradients() -> Iterator[None]:
    """Leave the caller's `no_grad` or `inference_mode` for a while."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def adopt(
    model: nn.Module,
    examples: Examples,
    device: str | torch.device | None = None,
    *,
    normalization: Normalization = _RAW_PIXELS,
    trained: Collection[Tensor] | None = None,
) -> Adopted:
    """Copy a model to a device, by default its own. Call it `with_gradients`.

    If `trained` is given, the copies of all other parameters are frozen.
    """
    _check_module(model)
    place = devices.select(device) if device else device_of(model)
    own = next((p.dtype for p in model.parameters() if p.is_floating_point()), torch.float32)
    wide = torch.float64 if own == torch.float64 else torch.float32
    for dtype in dict.fromkeys((wide, own)):
        clone = private_copy(model) if dtype == own else private_copy(model).to(dtype)
        adapter = Adapter(clone, examples.shape, dtype)
        network = Network(adapter, normalization, place).eval()
        try:
            with untouched(model), PlainWeightNorm() as watching:
                logits = _trial(network, examples.split)
            break
        except InputError:
            raise
        except (RuntimeError, AssertionError, ValueError, TypeError) as error:
            if dtype == own:
                raise InputError(
                    f"The model cannot take a batch of images of shape {examples.shape}: {error}"
                ) from error
    if trained is not None:
        _freeze_others(clone, model, trained)
    adapter.weight_norm = watching.used
    sums = logits.sum(1)
    adapter.probabilities = bool(logits.min() >= 0 and (sums - 1).abs().max() < 1e-2)
    warnings = [_PROBABILITIES] if adapter.probabilities else []
    warnings += [] if dtype == wide else [_LOW_PRECISION.format(dtype)]
    channels, height, width = examples.split.shape
    spec = Spec(channels=channels, height=height, width=width, classes=logits.shape[1])
    adopted = Adopted(network, spec, warnings)
    adopted.check_labels(examples.split)
    return adopted


def device_of(model: nn.Module) -> torch.device:
    """Return where a model's first tensor is."""
    tensors = itertools.chain(model.parameters(), model.buffers())
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


def _check_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not a {type(model).__name__}.")
    for name, parameter in model.named_parameters():
        if nn.parameter.is_lazy(parameter) or parameter.is_meta:
            raise InputError(f"The model's {name} has no values yet. Load or initialise it.")


def _trial(network: Network, split: Split) -> Tensor:
    images = to_unit_range(torch.from_numpy(split.read_images(slice(_TRIAL_IMAGES))))
    images = torch.cat([images, 1 - images]).to(network.device)
    with (
        torch.no_grad(),
        true_float32(network.device),
        Streams(0, network.device).as_global("trial"),
    ):
        logits: Tensor = network(images)
    if logits.dim() != 2 or len(logits) != len(images) or logits.shape[1] < 2:
        raise InputError(
            f"For {len(images)} images the model returned the shape {tuple(logits.shape)}. It must "
            "return (N, classes); turn a single logit z into the two columns 0 and z."
        )
    return logits


def _freeze_others(clone: nn.Module, model: nn.Module, trained: Collection[Tensor]) -> None:
    kept = set(map(id, trained))
    for parameter, original in zip(clone.parameters(), model.parameters(), strict=True):
        if id(original) not in kept:
            parameter.requires_grad_(False)
