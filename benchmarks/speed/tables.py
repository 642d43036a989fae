"""The benchmark's findings as Markdown."""

import contextlib
import importlib.metadata
import platform
from collections.abc import Sequence

import torch
from tabulate import tabulate

from benchmarks.speed.harness import Bench, Contest, Measurements, Verdict
from pacrobust.core import device as devices

_PACKAGES = (
    "pacrobust",
    "torch",
    "torchattacks",
    "foolbox",
    "pyautoattack",
    "pyhessian",
    "hessian-eigenthings",
    "curvlinops-for-pytorch",
    "scipy",
)


def conditions(bench: Bench) -> str:
    """Describe the hardware, the clock and the versions."""
    versions = [f"Python {platform.python_version()}"]
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    hardware = devices.describe(bench.device)
    if bench.device.type == "cpu":
        hardware += f" ({torch.backends.cpu.get_cpu_capability()})"
    clock = "CPU time" if bench.cpu_time else "wall-clock time"
    return f"{hardware}, threads: {torch.get_num_threads()}, {clock}. {', '.join(versions)}."


def times(contest: Contest, found: Measurements) -> str:
    """Tabulate each contender; the first one's time is the unit of the ratios."""
    unit = next(iter(found.values())).median
    rows = [
        [
            name,
            f"{each.median:.3g}",
            f"{min(each.seconds):.3g} to {max(each.seconds):.3g}",
            len(each.seconds),
            f"{each.median / unit:.2f}",
            "" if each.peak_bytes is None else f"{each.peak_bytes / 2**20:.0f}",
            contest.accuracy(each.result),
        ]
        for name, each in found.items()
    ]
    return _table(rows, ["", "Median s", "Spread s", "Calls", "Ratio", "Peak MiB", "Result"])


def verdicts(judged: Sequence[tuple[str, Verdict]]) -> str:
    """Tabulate each case's targets."""
    rows = [[name, v.what, v.target, v.measured, "yes" if v.met else "NO"] for name, v in judged]
    return _table(rows, ["Case", "What", "Target", "Measured", "Met"])


def _table(rows: Sequence[Sequence[object]], headers: Sequence[str]) -> str:
    return tabulate(rows, headers, tablefmt="github", disable_numparse=True)
