"""Where runs go, and what each job asks of Slurm."""

import re
from collections.abc import Mapping
from typing import Literal

import attrs

from pacrobust.config.options import option
from pacrobust.config.structure import build
from pacrobust.errors import InputError

SHORTEST_MINUTES = 5
_OURS = {
    *("array", "error", "job-name", "no-requeue", "nodes", "ntasks", "ntasks-per-node"),
    *("open-mode", "output", "parsable", "quiet", "signal", "test-only", "wait", "wrap"),
}
_OPTIONS = {"time": "time", "cpus-per-task": "cpus", "mem": "memory", "gpus-per-node": "gpus"}


@attrs.frozen(kw_only=True)
class SlurmSettings:
    """The resources of one run. What is unset is left to the cluster's defaults."""

    partition: str | None = option(None, "The partition, or several separated by commas.")
    account: str | None = option(None, "The account to charge.")
    qos: str | None = option(None, "The quality of service.")
    time: int | str | None = option(
        None, "Time limit of each attempt: 90 (minutes), 12h or 12:00:00."
    )
    gpus: int | str | None = option(
        None, "GPUs per job, such as 1 or a100:1. Unset: 1, unless the device is the CPU."
    )
    cpus: int | None = option(None, "CPU cores per job.", at_least=1)
    memory: str | None = option(None, "Memory per job, such as 32G.")
    setup: tuple[str, ...] = option((), "Shell lines that run first, such as `module load cuda`.")
    sbatch: tuple[str, ...] = option(
        (), "Other sbatch flags, such as constraint=a100 or exclusive."
    )
    requeues: int = option(50, "How many times a job may requeue itself. Default: 50.", at_least=0)
    wait: bool = option(False, "Return only when every job has left the queue.")

    def __attrs_post_init__(self) -> None:
        words = (self.partition, self.account, self.qos, *self.sbatch)
        if not all(word is None or (word and word.isprintable()) for word in words):
            raise InputError("Each of partition, account, qos and sbatch needs one line of text.")
        if self.memory is not None and not re.fullmatch(r"(?i)[0-9]+[MGT]B?|0", self.memory):
            raise InputError(f"memory needs a whole number and a unit, as in 32G: '{self.memory}'.")
        if self.gpus is not None and not re.fullmatch(r"([\w.-]+:)?[0-9]{1,4}", str(self.gpus)):
            raise InputError(f"gpus must be a count such as 1, or a100:1; got '{self.gpus}'.")
        if self.minutes is not None and self.minutes < SHORTEST_MINUTES:
            raise InputError(
                f"time = {self.time} leaves no time to train before a job must stop. Give at "
                f"least {SHORTEST_MINUTES} minutes; a bare number counts minutes."
            )
        _ = self.flags

    @property
    def minutes(self) -> int | None:
        """The time limit. Slurm reads 12:00 as twelve minutes, so that form is refused."""
        if self.time is None:
            return None
        text, number = str(self.time).strip().lower(), "([0-9]{1,7})"
        if short := re.fullmatch(rf"{number} ?([mhd]?)", text):
            return int(short[1]) * {"": 1, "m": 1, "h": 60, "d": 1440}[short[2]]
        long = re.fullmatch(rf"(?:{number}-)?{number}(?::{number})?(?::{number})?", text)
        if not long or not (long[1] or long[4]):
            raise InputError(
                f"time = '{self.time}' is unclear. Write 90m, 12h, 2d, 12:00:00 or 1-12:00:00."
            )
        days, hours, minutes, seconds = (int(part or 0) for part in long.groups())
        return 1440 * days + 60 * hours + minutes + -(-seconds // 60)

    @property
    def flags(self) -> dict[str, str | bool]:
        """The `sbatch` entries by their long names."""
        flags: dict[str, str | bool] = {}
        for text in self.sbatch:
            name, equals, value = text.strip().removeprefix("--").partition("=")
            name = name.replace("_", "-")
            if not re.fullmatch(r"[a-z][a-z-]+", name):
                raise InputError(f"sbatch takes long flags, as in constraint=a100; got '{text}'.")
            if name in _OURS or name in _OPTIONS:
                instead = f"Use the option {_OPTIONS[name]}" if name in _OPTIONS else "Remove it"
                raise InputError(f"pacrobust sets sbatch's --{name} itself. {instead}.")
            flags[name] = value if equals else True
        return flags


@attrs.frozen(kw_only=True)
class Placement:
    """Where a suite's runs go."""

    jobs: int | None = option(None, "How many runs execute in parallel.", at_least=1, at_most=1000)
    executor: Literal["local", "slurm"] = option(
        "local", "Run on this machine, or on a Slurm cluster."
    )
    slurm: SlurmSettings = option(attrs.Factory(SlurmSettings), "Each job's resources.")

    @classmethod
    def of(cls, jobs: object, executor: object, slurm: Mapping[str, object]) -> "Placement":
        """Check what the user gave."""
        placement = build(cls, {"jobs": jobs, "executor": executor, "slurm": slurm})
        if slurm and not placement.cluster:
            raise InputError(
                f"'{next(iter(slurm))}' is an option for Slurm. Add --executor slurm, or remove it."
            )
        return placement

    @property
    def cluster(self) -> SlurmSettings | None:
        return self.slurm if self.executor == "slurm" else None
