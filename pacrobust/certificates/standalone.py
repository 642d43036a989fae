"""What stands in for a run's method, recipe and pools when there is no run."""

from collections.abc import Mapping

import attrs
import torch

from pacrobust.config.settings import CertifySettings, TrainSettings
from pacrobust.config.structure import build, build_component
from pacrobust.core.data import Spec, Split
from pacrobust.core.interfaces import Dataset, Method
from pacrobust.core.precision import resolve_precision
from pacrobust.core.source import Source, SplitSource
from pacrobust.core.splits import check_split
from pacrobust.errors import InputError

_RECIPE = {"epochs": 20, "lr": 0.02, "schedule": "cosine", "precision": "float32"}


def usual_method(settings: CertifySettings) -> Method:
    """Return training on the certified noise, or for an attack PGD-AT."""
    noise = {"name": "noise", "attack": settings.noise}
    method: Method = build_component("method", noise if settings.loss == "pr" else "pgd-at")
    return method


def prior_recipe(table: Mapping[str, object], device: torch.device) -> TrainSettings:
    """Return a short recipe for a trained prior, with these keys changed."""
    train = build(TrainSettings, _RECIPE | dict(table))
    return attrs.evolve(train, precision=resolve_precision(train.precision, device))  # type: ignore[arg-type]


@attrs.frozen
class PlainSetups:
    """A `SetupFor` and its `Setup` in one. It has no data folder, and no model to be a teacher."""

    spec: Spec
    device: torch.device

    def __call__(self, images: Split, *, rehearsal: bool) -> "PlainSetups":
        return attrs.evolve(self, device=torch.device("cpu")) if rehearsal else self

    def split(self, name: str, dataset: Dataset | None = None) -> Split:
        raise InputError(f"The pool '{name}' exists only in a suite. Give the pool as a file.")

    def label(self, split: Split, teacher: Method) -> Split:
        raise InputError("A teacher is trained only in a suite. Give a pool that has labels.")

    def source(self, split: Split) -> Source:
        check_split(split, self.spec, "The pool")
        return SplitSource(split, self.device, resident=False)
