"""Benchmark adversarially robust training, and see why it overfits.

Names are imported on first use, so that `import pacrobust` does not import torch.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pacrobust import registry, theory
    from pacrobust.api.bench import bench
    from pacrobust.api.certify import certify
    from pacrobust.api.evaluate import evaluate
    from pacrobust.api.load_snapshot import load_snapshot
    from pacrobust.api.probe import probe
    from pacrobust.config.options import component, option
    from pacrobust.core.batch import Batch
    from pacrobust.core.context import Context
    from pacrobust.core.data import Data, Normalization, Spec, Split
    from pacrobust.core.interfaces import (
        Attack,
        Dataset,
        Eigenpairs,
        Estimator,
        Method,
        Model,
        Objective,
        Operator,
        Setup,
        Wrapper,
    )
    from pacrobust.core.measurement import Measurement
    from pacrobust.core.snapshot import Snapshot
    from pacrobust.core.source import Source
    from pacrobust.core.threat import Threat
    from pacrobust.errors import InputError, MissingDataError, PacrobustError, RobustnessWarning
    from pacrobust.hookspecs import Entry, hookimpl
    from pacrobust.results.loading import Results, load
    from pacrobust.results.measurement import Output
    from pacrobust.results.probe import Probe
    from pacrobust.results.run import Run
    from pacrobust.results.score import Score
    from pacrobust.tracker.tracker import Tracker

__all__ = [
    "Attack",
    "Batch",
    "Context",
    "Data",
    "Dataset",
    "Eigenpairs",
    "Entry",
    "Estimator",
    "InputError",
    "Measurement",
    "Method",
    "MissingDataError",
    "Model",
    "Normalization",
    "Objective",
    "Operator",
    "Output",
    "PacrobustError",
    "Probe",
    "Results",
    "RobustnessWarning",
    "Run",
    "Score",
    "Setup",
    "Snapshot",
    "Source",
    "Spec",
    "Split",
    "Threat",
    "Tracker",
    "Wrapper",
    "bench",
    "certify",
    "component",
    "evaluate",
    "hookimpl",
    "load",
    "load_snapshot",
    "option",
    "probe",
    "registry",
    "theory",
]

_SUBMODULES = ("registry", "theory")
_HOMES = {
    "api.certify": "certify",
    "api.evaluate": "evaluate",
    "api.load_snapshot": "load_snapshot",
    "api.probe": "probe",
    "tracker.tracker": "Tracker",
    "config.options": "component option",
    "core.batch": "Batch",
    "core.context": "Context",
    "core.data": "Data Normalization Spec Split",
    "core.interfaces": (
        "Attack Dataset Eigenpairs Estimator Method Model Objective Operator Setup Wrapper"
    ),
    "core.measurement": "Measurement",
    "core.snapshot": "Snapshot",
    "core.source": "Source",
    "core.threat": "Threat",
    "errors": "InputError MissingDataError PacrobustError RobustnessWarning",
    "hookspecs": "Entry hookimpl",
    "results.loading": "Results load",
    "results.measurement": "Output",
    "results.probe": "Probe",
    "results.run": "Run",
    "results.score": "Score",
    "api.bench": "bench",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _SUBMODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__

else:
    __version__: str
