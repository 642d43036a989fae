"""Runs us and each rival in turn on the same work, and judges the times against targets.

A case is a function in any module of this package:

    @case("name")
    def _(bench: Bench) -> Contest: ...

It is called only if it is selected. It imports its rivals itself, so that `--only` needs no others.
"""

import contextlib
import ctypes
import functools
import gc
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch

import pacrobust as pr
from pacrobust.core import device as devices
from pacrobust.loading.request import Request
from pacrobust.loading.run import open_run
from pacrobust.loading.target import Target

OURS = "pacrobust"


@attrs.frozen(kw_only=True, slots=False)
class Bench:
    """What every case runs on.

    Attributes:
        device: Where the work runs.
        data: The data folder, or `None` for the default one.
        run: A finished `cifar10-mini` run, or `None` to train one when a case first asks.
        repeats: Timed calls of each contender, or `None` for each contest's own number.
        cpu_time: Read the process's CPU time, which other processes disturb less than the clock.
    """

    device: torch.device
    data: Path | None = None
    run: Path | None = None
    repeats: int | None = None
    cpu_time: bool = False

    def trained(self, weights: str = "last") -> Target:
        """Return a fresh copy of the trained `cifar10-mini` network, with its data and config."""
        return open_run(Request(self._folder, data=self.data, weights=weights, device=self.device))

    def now(self) -> float:
        """Read the clock once the device has finished its work."""
        devices.synchronize(self.device)
        return time.process_time() if self.cpu_time else time.perf_counter()

    @functools.cached_property
    def _folder(self) -> Path:
        if self.run is not None:
            return self.run
        out = Path("runs/speed")
        plain = {"probe.every": 0, "evaluate.pr.draws": 0, "evaluate.attacks": ["fgsm"]}
        pr.bench(
            "cifar10-mini",
            out=out,
            data=self.data,
            only="pgd-at",
            overrides=plain,
            device=self.device,
        )
        return out / "pgd-at-seed0"


@attrs.frozen
class Contender:
    """One way of doing the work.

    Attributes:
        name: Its row's name.
        work: The timed call. What it returns is handed to the contest's `accuracy`.
        warm_up: An untimed call before the first timed one, to choose kernels and import modules.
        most_repeats: A cap on the repeats, for one that takes minutes.
    """

    name: str
    work: Callable[[], Any]
    warm_up: Callable[[], object] | None = None
    most_repeats: int | None = None


@attrs.frozen
class ProbeResult:
    """A contender's times, the most memory that a call added, and its last result."""

    seconds: tuple[float, ...]
    peak_bytes: int | None
    result: Any

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


Measurements = Mapping[str, ProbeResult]


@attrs.frozen
class Verdict:
    """A row of the table of targets."""

    what: str
    target: str
    measured: str
    met: bool


Target = Callable[[Measurements], Verdict]


def faster(ratio: float, *rivals: str, ours: str = OURS) -> Target:
    """Return the target of being `ratio` times as fast as the fastest of these rivals."""

    def judge(found: Measurements) -> Verdict:
        rival = min(rivals, key=lambda name: found[name].median)
        gain = found[rival].median / found[ours].median
        against = rival if len(rivals) == 1 else f"the fastest peer, {rival}"
        return Verdict(f"{ours} against {against}", f"{ratio:g}×", f"{gain:.2f}×", gain >= ratio)

    return judge


@attrs.frozen(kw_only=True)
class Contest:
    """One piece of work, its contenders, and what we must achieve.

    Attributes:
        title: The work, with its model, data and sizes.
        contenders: Those who do it, in the order of each round.
        accuracy: Describes a contender's result. It is not timed.
        targets: Each turns the measurements into a verdict.
        repeats: Rounds, unless `--repeats` is given.
    """

    title: str
    contenders: Sequence[Contender]
    accuracy: Callable[[Any], str]
    targets: Iterable[Target] = ()
    repeats: int = 3


@attrs.frozen
class Case:
    """A named contest that is set up on demand.

    Attributes:
        name: What `--only` matches.
        set_up: Returns the contest.
        device: Limits it to "cpu" or "cuda".
        alone: Hold it in a new process. Resident memory depends on the holes that earlier work
            has left in the heap.
    """

    name: str
    set_up: Callable[[Bench], Contest]
    device: str | None = None
    alone: bool = False


CASES: list[Case] = []


def case(
    name: str, *, device: str | None = None, alone: bool = False
) -> Callable[[Callable[[Bench], Contest]], Callable[[Bench], Contest]]:
    """Register a function that sets up a contest."""

    def register(set_up: Callable[[Bench], Contest]) -> Callable[[Bench], Contest]:
        CASES.append(Case(name, set_up, device, alone))
        return set_up

    return register


def measure(contest: Contest, bench: Bench) -> Measurements:
    """Run the contenders in rounds, so that a slow spell of the machine falls on all of them."""
    for contender in contest.contenders:
        if contender.warm_up:
            contender.warm_up()
    found: dict[str, ProbeResult] = {}
    for done in range(bench.repeats or contest.repeats):
        for contender in contest.contenders:
            if contender.most_repeats is None or done < contender.most_repeats:
                found[contender.name] = _once(contender, bench, found.get(contender.name))
    return found


def _once(contender: Contender, bench: Bench, before: ProbeResult | None) -> ProbeResult:
    with _peak_memory(bench.device) as peak:
        started = bench.now()
        result = contender.work()
        seconds = bench.now() - started
        added = peak()
    print(f"  {contender.name}: {seconds:.3f} s", file=sys.stderr)
    if before is None:
        return ProbeResult((seconds,), added, result)
    peaks = [each for each in (added, before.peak_bytes) if each is not None]
    return ProbeResult((*before.seconds, seconds), max(peaks, default=None), result)


@contextlib.contextmanager
def _peak_memory(device: torch.device) -> Iterator[Callable[[], int | None]]:
    """Yield a reader of the most memory held beyond what is held now: on CUDA, or on Linux."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        held = torch.cuda.memory_allocated(device)
        yield lambda: torch.cuda.max_memory_allocated(device) - held
        return
    try:
        ctypes.CDLL(None).malloc_trim(0)  # else memory that an earlier call freed would hide it
        Path("/proc/self/clear_refs").write_text("5")  # restarts this process's high-water mark
    except (OSError, AttributeError, TypeError):
        yield lambda: None
        return
    held = _status("VmRSS")
    yield lambda: max(0, _status("VmHWM") - held)


def _status(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))
