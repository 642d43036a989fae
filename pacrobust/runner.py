"""The old names in the pickles of Slurm jobs that release 0.1.0 queued. It loads no torch."""

import sys

from pacrobust.executors.serialization import Surroundings
from pacrobust.executors.slurm_task import SlurmTask as Task
from pacrobust.runs.job import Job

__all__ = ["Job", "Surroundings", "Task"]

for _name in ("parcel", "plan", "slurm_task"):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]
