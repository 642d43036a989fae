"""Progress on stderr: bars on a terminal, plain lines in a log."""

import contextlib
import copy
import datetime
import logging
import math
import time
from collections.abc import Iterator

import attrs
from rich import progress as bars
from rich.console import Console
from rich.text import Text

from pacrobust.core.progress import Progress

log = logging.getLogger("pacrobust")

_SECONDS_BETWEEN_LINES = 10.0


@contextlib.contextmanager
def showing(progress: bool = True) -> Iterator[Progress]:
    """Yield the display that suits stderr, and send pacrobust's log messages there too."""
    console = Console(stderr=True)
    handler, level, propagate = _Handler(console), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(level or (logging.INFO if progress else logging.WARNING))
    log.propagate = False
    try:
        if progress and console.is_terminal:
            with _Bars(console).live() as display:
                yield display
        else:
            yield _Lines() if progress else Progress()
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


@attrs.define
class _Pace:
    """Estimates the time left from the pace so far, probes and scoring included."""

    title: str
    total: float
    first: int = 0
    done: int = 0
    started: float = attrs.Factory(time.monotonic)

    def left(self) -> str:
        if self.done == self.first or math.isinf(self.total):
            return ""
        each = (time.monotonic() - self.started) / (self.done - self.first)
        return f"{datetime.timedelta(seconds=round(each * max(0, self.total - self.done)))} left"


class _Lines(Progress):
    def __init__(self) -> None:
        self._stages: list[_Pace] = []
        self._run = _Pace("", 0)
        self._printed = time.monotonic()

    @contextlib.contextmanager
    def epochs(self, title: str, done: int, total: int) -> Iterator[None]:
        self._run = _Pace(title, total, done, done)
        self._print(f"{title}: " + (f"resuming at epoch {done}" if done else "starting"))
        yield

    def lane(self) -> Progress:
        return _Lines()

    def run_done(self) -> None:
        pace = self._stages[-1]
        pace.done += 1
        self._print(f"{pace.done}/{pace.total} runs have ended")

    def show_epoch(self, figures: str) -> None:
        pace = self._run
        pace.done += 1
        if self._silence() > _SECONDS_BETWEEN_LINES or pace.done == pace.total:
            self._print(f"{pace.title}: {pace.done}/{pace.total} epochs, {figures}, {pace.left()}")

    @contextlib.contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[None]:
        self._stages.append(_Pace(name, total or math.inf))
        try:
            yield
        finally:
            self._stages.pop()

    def tick(self) -> None:
        super().tick()
        if self._stages:
            pace = self._stages[-1]
            pace.done += 1
            if self._silence() > 6 * _SECONDS_BETWEEN_LINES:
                of = "" if math.isinf(pace.total) else f"/{pace.total}"
                self._print(f"  {pace.title}: {pace.done}{of} batches {pace.left()}".rstrip())

    def _silence(self) -> float:
        return time.monotonic() - self._printed

    def _print(self, line: str) -> None:
        log.info("%s", line)
        self._printed = time.monotonic()


class _Bars(Progress):
    def __init__(self, console: Console) -> None:
        self._progress = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=20),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._tasks: list[tuple[bars.TaskID, _Pace]] = []

    @contextlib.contextmanager
    def live(self) -> Iterator[Progress]:
        with self._progress:
            yield self

    def epochs(self, title: str, done: int, total: int) -> contextlib.AbstractContextManager[None]:  # type: ignore[override]
        return self._task(_Pace(title, total, done, done))

    def lane(self) -> Progress:
        lane = copy.copy(self)
        lane._tasks = []
        return lane

    def run_done(self) -> None:
        self._advance("")

    def show_epoch(self, figures: str) -> None:
        self._advance(f"  {figures}")

    def stage(self, name: str, total: int | None = None) -> contextlib.AbstractContextManager[None]:  # type: ignore[override]
        return self._task(_Pace(f"  {name}", total or math.inf))

    def tick(self) -> None:
        super().tick()
        if self._tasks:
            self._advance("")

    @contextlib.contextmanager
    def _task(self, pace: _Pace) -> Iterator[None]:
        total = None if math.isinf(pace.total) else pace.total
        task = self._progress.add_task(pace.title, total=total, completed=pace.done, note="")
        self._tasks.append((task, pace))
        try:
            yield
        finally:
            self._progress.remove_task(self._tasks.pop()[0])

    def _advance(self, figures: str) -> None:
        task, pace = self._tasks[-1]
        pace.done += 1
        self._progress.update(task, completed=pace.done, note=pace.left() + figures)


class _Handler(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        serious = record.levelno >= logging.WARNING
        if serious:
            if record.getMessage() in self._warned:
                return
            self._warned.add(record.getMessage())
        label = f"{record.levelname.lower()}: " if serious else ""
        self._console.print(Text.assemble((label, "bold"), self.format(record)), soft_wrap=True)
