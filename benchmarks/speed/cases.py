"""Finding the cases, and holding each one's contest."""

import fnmatch
import importlib
import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import attrs
import torch

import pacrobust as pr
from benchmarks.speed import harness, tables


@attrs.frozen
class Timing:
    """One contender's calls, the most memory that one added, and its result in words."""

    seconds: tuple[float, ...]
    peak_bytes: int | None
    result: str


@attrs.frozen
class Finding:
    """What a contest showed. A case that failed to run has no contenders."""

    title: str
    contenders: dict[str, Timing]
    verdicts: list[harness.Verdict]


def select(patterns: list[str], device: torch.device) -> list[harness.Case]:
    """Import every module of this package, and return its matching cases for this device."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("_"):
            importlib.import_module(f"{__package__}.{module.name}")
    cases = [case for case in harness.CASES if case.device in (None, device.type)]
    names = [case.name for case in cases]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise pr.InputError(f"No case on {device} matches '{pattern}': {', '.join(names)}.")
    return [case for case in cases if any(fnmatch.fnmatch(case.name, p) for p in patterns)]


def hold(case: harness.Case, bench: harness.Bench) -> Finding:
    """Print a case's table, and return what it found."""
    if not case.alone:
        return _hold(case, bench)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_hold_by_name, case.name, bench, torch.get_num_threads()).result()


def _hold_by_name(name: str, bench: harness.Bench, threads: int) -> Finding:
    torch.set_num_threads(threads)
    (case,) = select([name], bench.device)
    return _hold(case, bench)


def _hold(case: harness.Case, bench: harness.Bench) -> Finding:
    contest = case.set_up(bench)
    found = harness.measure(contest, bench)
    print(f"\n## {case.name}\n\n{contest.title}\n\n{tables.times(contest, found)}", flush=True)
    timings = {
        name: Timing(each.seconds, each.peak_bytes, contest.accuracy(each.result))
        for name, each in found.items()
    }
    return Finding(contest.title, timings, [target(found) for target in contest.targets])
