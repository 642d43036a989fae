"""Calling a corruption, and checking what it hands back."""

import itertools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from pacrobust.config.describe import name_of
from pacrobust.core.corruption import Corruption, Distortion
from pacrobust.core.data import Split
from pacrobust.core.splits import Splits, check_split
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError, MissingDataError, PacrobustError

_SEED = 0  # not the run's, so that every model and seed meets the same images
_END = object()


@attrs.frozen(eq=False)
class Sampled:
    """A distortion, and the images that it is scored on."""

    distortion: Distortion
    images: Split


def sample_distortions(
    corruption: Corruption, splits: Splits, *, download: bool = True
) -> list[Sampled]:
    """Return a corruption's distortions for these splits, once they are known to suit them."""
    try:
        found = corruption.distortions(splits.data, splits.root)
    except MissingDataError:
        if not download:
            raise
        corruption.download(splits.root)
        found = corruption.distortions(splits.data, splits.root)
    name = f"The corruption '{name_of(corruption)}'"
    _check_list(name, found)
    sampled = [Sampled(each, _sample(corruption, each, splits)) for each in found]
    for each in sampled:
        if each.distortion.images is not None:
            check_split(each.images, splits.spec, f"{name}, in {each.distortion.name},")
        if not np.array_equal(each.images.read_labels(), sampled[0].images.read_labels()):
            raise InputError(
                f"{name} has other labels in {each.distortion.name} than in {found[0].name}. Its "
                "distortions must show the same images in one order; offer other images as a "
                "corruption of their own."
            )
    return sampled


def candidates(
    corruption: Corruption, distortion: Distortion, images: Tensor, first: int
) -> Iterator[Tensor]:
    """Yield what a corruption makes of the batch that starts at position `first`."""
    streams = Streams(_SEED, images.device)
    key = ("corruption", distortion.name, distortion.severity, first)
    with torch.no_grad(), streams.as_global(*key, "start"):
        offered = corruption.corrupt(images.clone(), distortion, streams.on_host(*key))
    if isinstance(offered, Tensor) or not hasattr(offered, "__iter__"):
        raise _fault(corruption, f"returned a {type(offered).__name__}", "Yield each batch")
    batches = iter(offered)
    for number in itertools.count():
        with torch.no_grad(), streams.as_global(*key, number):
            points = next(batches, _END)
        if points is _END:
            break
        yield _checked(corruption, points, images)
    if not number:
        raise _fault(corruption, "yielded nothing", "Yield at least one batch")


def _check_list(name: str, found: object) -> None:
    if not isinstance(found, Sequence) or not all(isinstance(e, Distortion) for e in found):
        raise InputError(f"{name} must return a list of pacrobust.Distortion from distortions.")
    keys = [(each.name, each.severity) for each in found]
    for kind, severity in keys:
        whole = isinstance(severity, int | np.integer) and severity >= 0
        if not isinstance(kind, str) or not whole:
            raise InputError(
                f"{name} lists {kind!r} at severity {severity!r}. A distortion needs a text as its "
                "name, and a whole number from 0 as its severity."
            )
        if keys.count((kind, severity)) > 1:
            raise InputError(f"{name} lists {kind} at severity {severity} twice. List it once.")
    if not any(each.in_mean for each in found):
        raise InputError(f"{name} has no distortion that counts in its mean. Choose one that does.")


def _sample(corruption: Corruption, distortion: Distortion, splits: Splits) -> Split:
    size, key = corruption.size, f"The corruption '{name_of(corruption)}': size"
    if distortion.images is None:
        return splits.sample(splits.test, size, key)
    if not isinstance(distortion.images, Split) or not len(distortion.images):
        raise InputError(f"{distortion.name} needs a pacrobust.Split with images as its `images`.")
    size = size or min(len(splits.test), len(distortion.images))
    return splits.sample(distortion.images, size, key)


def _checked(corruption: Corruption, points: object, images: Tensor) -> Tensor:
    if not isinstance(points, Tensor) or points.shape != images.shape:
        fault = f"did not yield a tensor of shape {tuple(images.shape)}"
        raise _fault(corruption, fault, "Keep the shape of its input")
    if not points.is_floating_point():
        raise _fault(corruption, f"yielded {points.dtype}", "Yield floats in [0, 1]")
    if not ((points >= 0) & (points <= 1)).all():
        fault = f"yielded pixels from {points.min():.4g} to {points.max():.4g}"
        raise _fault(corruption, fault, "End with .clamp(0, 1), and divide by no zero")
    return points.detach().to(images)


def _fault(corruption: Corruption, what: str, remedy: str) -> PacrobustError:
    return PacrobustError(f"The corruption '{name_of(corruption)}' {what} in corrupt. {remedy}.")
