"""The built-in components: an ordinary plugin that uses the public API alone."""

from pacrobust_builtin.attacks import pacrobust_attacks
from pacrobust_builtin.corruptions import pacrobust_corruptions
from pacrobust_builtin.datasets import pacrobust_datasets
from pacrobust_builtin.estimators import pacrobust_estimators
from pacrobust_builtin.measurements import pacrobust_measurements
from pacrobust_builtin.methods import pacrobust_methods
from pacrobust_builtin.models import pacrobust_models
from pacrobust_builtin.suites import pacrobust_suites
from pacrobust_builtin.verifiers import pacrobust_verifiers

__all__ = [
    "pacrobust_attacks",
    "pacrobust_corruptions",
    "pacrobust_datasets",
    "pacrobust_estimators",
    "pacrobust_measurements",
    "pacrobust_methods",
    "pacrobust_models",
    "pacrobust_suites",
    "pacrobust_verifiers",
]
