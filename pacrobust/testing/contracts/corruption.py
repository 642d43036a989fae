"""What a corruption must do."""

import contextlib
import itertools
import tempfile
from pathlib import Path

import attrs
import torch
from torch import Tensor

from pacrobust.core.corruption import Corruption
from pacrobust.core.data import Data, Spec
from pacrobust.core.distorting import Sampled, candidates, sample_distortions
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import Splits
from pacrobust.errors import InputError, MissingDataError, explain
from pacrobust.testing import effects
from pacrobust.testing.case import Case, Checks
from pacrobust.testing.samples import random_split
from pacrobust.testing.verdicts import CannotRun, FaultError, may_decline

_IMAGES = 6
_CANDIDATES = 8
_GENERATOR = "Pass generator=generator to every random call, then move the numbers to the device."


def _images(case: Case[Corruption]) -> None:
    for each in _sampled(case, case.spec):
        images = _batch(case, each)
        offered = _offered(case.fresh(), each, images)
        unchanged = all(torch.equal(points, images) for points in offered)
        if unchanged and each.distortion.images is None and each.distortion.in_mean:
            raise FaultError(
                f"{each.distortion.name} at severity {each.distortion.severity} leaves the test "
                "images as they are. Define corrupt, or give the distortion images of its own."
            )


def _other_shapes(case: Case[Corruption]) -> None:
    """It may refuse one grey oblong image, but not spoil it."""
    _sampled(case, case.spec)  # whatever skips the other checks skips this one
    spec = attrs.evolve(case.spec, channels=1, width=case.spec.width + 3)
    with contextlib.suppress(CannotRun, InputError):
        for each in _sampled(case, spec):
            _offered(case.fresh(), each, _batch(case, each)[:1])


def _determinism(case: Case[Corruption]) -> None:
    """A resumed run has not seen the earlier batches."""
    used, first = case.fresh(), _sampled(case, case.spec)
    with case.streams.as_global("again"):
        second = _sampled(case, case.spec)
    if list(map(_identity, first)) != list(map(_identity, second)):
        raise FaultError("Two calls of distortions gave different answers. Sort listings.")
    for each in first:
        images = _batch(case, each)
        _offered(used, each, 1 - images)
        if not effects.same(_offered(used, each, images), _offered(case.fresh(), each, images)):
            raise FaultError(
                f"One batch gave two different answers, so models would not meet the same images. "
                f"Keep nothing between calls. {_GENERATOR}"
            )


def _side_effects(case: Case[Corruption]) -> None:
    """The engine hands over a copy, but a change to it would reach the later candidates."""
    for each in _sampled(case, case.spec):
        images = _batch(case, each)
        with effects.unchanged("corrupt", effects.inputs(images)), may_decline("the images"):
            offered = case.fresh().corrupt(images, each.distortion, case.streams.on_host("check"))
            list(itertools.islice(offered, _CANDIDATES))


def _missing_files(case: Case[Corruption]) -> None:
    try:
        with tempfile.TemporaryDirectory() as empty, contextlib.suppress(InputError):
            case.fresh().distortions(_splits(case, case.spec).data, Path(empty))
    except OSError as error:
        raise FaultError(
            f"With an empty data folder, distortions raised {explain(error)}\nRaise "
            "pacrobust.MissingDataError, so that the runner can download or skip an optional run."
        ) from error


def _splits(case: Case[Corruption], spec: Spec) -> Splits:
    test = random_split(spec, max(_IMAGES, case.subject.size or 0))
    data = Data(train=test, test=test, classes=tuple(map(str, range(spec.classes))))
    return Splits(data, test, test, test, test, root=case.data)


def _sampled(case: Case[Corruption], spec: Spec) -> list[Sampled]:
    splits = _splits(case, spec)
    with may_decline("the checks' images, which --shape (spec= in Python) can change"):
        try:
            case.fresh().distortions(splits.data, splits.root)
        except MissingDataError as error:
            raise CannotRun(f"Its data is missing, and checks never download. {error}") from error
    return sample_distortions(case.fresh(), splits, download=False)


def _batch(case: Case[Corruption], each: Sampled) -> Tensor:
    return next(SplitSource(each.images, case.device, resident=False).in_order(_IMAGES)).images


def _offered(corruption: Corruption, each: Sampled, images: Tensor) -> list[Tensor]:
    with may_decline("the images"):
        offered = candidates(corruption, each.distortion, images, 0)
        return [points.clone() for points in itertools.islice(offered, _CANDIDATES)]


def _identity(each: Sampled) -> object:
    return each.distortion.name, each.distortion.severity, each.images.fingerprint()


CHECKS: Checks[Corruption] = {
    "images": _images,
    "other shapes": _other_shapes,
    "determinism": _determinism,
    "side effects": _side_effects,
    "missing files": _missing_files,
}
