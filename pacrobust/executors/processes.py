"""`--jobs`: several runs at once, in processes that may die without harm to each other."""

import collections
import contextlib
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

import attrs
import torch

from pacrobust.core import signals
from pacrobust.core.progress import Progress
from pacrobust.executors.local import Ending, record_death
from pacrobust.executors.serialization import Surroundings
from pacrobust.runs.job import Job

log = logging.getLogger("pacrobust")

_SECONDS_TO_STOP = 20.0


@attrs.frozen
class Seat:
    """One worker's share of the machine."""

    device: str
    threads: int


def share_out(count: int, device: torch.device, *, spread: bool) -> list[Seat]:
    """Deal out the cores, unless `OMP_NUM_THREADS` fixes each one's, and with `spread` the GPUs."""
    threads = torch.get_num_threads()
    if not os.environ.get("OMP_NUM_THREADS"):
        threads = max(1, threads // count)
    if device.type == "cuda" and spread:
        return [Seat(f"cuda:{i % torch.cuda.device_count()}", threads) for i in range(count)]
    return [Seat(str(device), threads)] * count


@attrs.frozen
class _Order:
    job: Job
    packed: bytes
    wait: bool = False


class _Worker:
    """A process, the order that it is on, and its part of the display."""

    order: _Order

    def __init__(
        self, seat: Seat, surroundings: Surroundings, events: "queue.Queue[Any]", lane: Progress
    ) -> None:
        self.seat, self._lane = seat, lane
        self._shown: list[contextlib.AbstractContextManager[None]] = []
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pacrobust.executors.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | {
                "OMP_NUM_THREADS": str(seat.threads),
                "PYTHONPATH": os.pathsep.join(surroundings.search_path),
            },
        )
        threading.Thread(target=self._listen, args=(events,), daemon=True).start()
        self.send((surroundings, seat.device, seat.threads))

    def send(self, message: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError):  # its death arrives as an event
            self.process.stdin.write(pickle.dumps(message))
            self.process.stdin.flush()

    def show(self, kind: str, *details: Any) -> None:
        if kind == "log":
            log.log(details[0], "%s", details[1])
        elif kind == "tick":
            self._lane.tick()
        elif kind == "epoch":
            self._lane.show_epoch(*details)
        elif kind == "close":
            self._shown.pop().__exit__(None, None, None)
        else:
            if kind == "stage":
                details = (f"{self.order.job.title}: {details[0]}", details[1])
            self._shown.append(getattr(self._lane, kind)(*details))
            self._shown[-1].__enter__()

    def end(self, deadline: float) -> int:
        """Wait for the process until the deadline, kill it then, and return its exit code."""
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(max(0, deadline - time.monotonic()))
        finally:
            self.process.kill()
        assert self.process.stdin
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        while self._shown:
            self.show("close")
        return self.process.wait()

    def _listen(self, events: "queue.Queue[Any]") -> None:
        assert self.process.stdout
        with self.process.stdout, contextlib.suppress(Exception):
            while True:
                events.put((self, pickle.load(self.process.stdout)))
        events.put((self, ("died",)))


class Pool:
    """Hands jobs to workers as they come free."""

    def __init__(
        self, seats: Sequence[Seat], surroundings: Surroundings, progress: Progress
    ) -> None:
        self._free = collections.deque(seats)
        self._surroundings, self._progress = surroundings, progress
        self._events: queue.Queue[Any] = queue.Queue()
        self._workers: list[_Worker] = []
        self._orders: collections.deque[_Order] = collections.deque()
        self._endings: list[Ending] = []

    def complete(self, jobs: Sequence[Job]) -> list[Ending]:
        """Complete every job, and return the endings in the order in which they came."""
        self._orders.extend([_Order(job, self._surroundings.pack(job)) for job in jobs])
        try:
            with self._progress.stage("runs", len(jobs)):
                while self._orders or self._workers:
                    while self._orders and self._free:
                        self._hire(self._free.popleft())
                    self._follow()
        finally:
            self._stop()
        return self._endings

    def _hire(self, seat: Seat) -> None:
        worker = _Worker(seat, self._surroundings, self._events, self._progress.lane())
        self._workers.append(worker)
        self._assign(worker)

    def _assign(self, worker: _Worker) -> None:
        worker.order = self._orders.popleft()
        worker.send((worker.order.packed, worker.order.wait))

    def _follow(self) -> None:
        signals.check()
        try:
            worker, (kind, *details) = self._events.get(timeout=1)
        except queue.Empty:
            # A process that a component forked may hold a dead worker's pipe open.
            for dead in [each for each in self._workers if each.process.poll() is not None]:
                self._events.put((dead, ("died",)))
            return
        if worker not in self._workers:
            return
        if kind == "died":
            code = self._dismiss(worker)
            signals.check()
            record_death(worker.order.job, _cause_of_death(code))
            self._count("failed")
        elif kind == "ended":
            self._go_on(worker, details[0])
        else:
            worker.show(kind, *details)

    def _go_on(self, worker: _Worker, ending: Ending) -> None:
        if ending == "busy":
            self._orders.append(attrs.evolve(worker.order, wait=True))
        else:
            self._count(ending)
        # After a CUDA error, every later call in that process fails too.
        if self._orders and not (ending == "failed" and worker.seat.device != "cpu"):
            self._assign(worker)
        else:
            worker.send(None)
            self._dismiss(worker)

    def _count(self, ending: Ending) -> None:
        self._endings.append(ending)
        self._progress.run_done()

    def _dismiss(self, worker: _Worker) -> int:
        code = worker.end(time.monotonic() + _SECONDS_TO_STOP)
        self._workers.remove(worker)
        self._free.append(worker.seat)
        return code

    def _stop(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_STOP
        with contextlib.ExitStack() as stack:
            for worker in self._workers:
                stack.callback(worker.process.kill)
                worker.process.terminate()
            for worker in self._workers:
                worker.end(deadline)


def _cause_of_death(code: int) -> str:
    if code >= 0:
        cause = "was told to stop" if code == 130 else f"ended with exit code {code}"
    elif -code == signal.SIGKILL:
        cause = "was killed, most often for want of memory; fewer --jobs need less"
    else:
        cause = f"crashed ({signal.strsignal(-code)})"
    return f"Its process {cause}. The same command resumes it."
