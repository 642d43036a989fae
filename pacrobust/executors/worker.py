"""One of the processes of `--jobs`. It reads jobs from stdin, and reports on stdout."""

import contextlib
import faulthandler
import logging
import os
import pickle
import queue
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

from pacrobust.core import signals
from pacrobust.core.progress import Progress
from pacrobust.errors import explain

log = logging.getLogger("pacrobust")


class _Relay(Progress, logging.Handler):
    """Passes progress and messages to the command, which shows those of all its workers."""

    def __init__(self, pipe: BinaryIO) -> None:
        super().__init__()
        self._pipe = pipe

    def send(self, *event: object) -> None:
        # If the command has gone, the thread that reads its jobs is already stopping this one.
        with contextlib.suppress(OSError):
            self._pipe.write(pickle.dumps(event))
            self._pipe.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", record.levelno, self.format(record))

    def epochs(self, title: str, done: int, total: int) -> contextlib.AbstractContextManager[None]:  # type: ignore[override]
        return self._showing("epochs", title, done, total)

    def stage(self, name: str, total: int | None = None) -> contextlib.AbstractContextManager[None]:  # type: ignore[override]
        return self._showing("stage", name, total)

    def show_epoch(self, figures: str) -> None:
        self.send("epoch", figures)

    def tick(self) -> None:
        super().tick()
        self.send("tick")

    @contextlib.contextmanager
    def _showing(self, *event: object) -> Iterator[None]:
        self.send(*event)
        try:
            yield
        finally:
            self.send("close")


def main() -> None:
    """Serve until stopped, or until the command is gone."""
    # Ctrl-C reaches the command too, which then stops its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    incoming, relay = os.fdopen(os.dup(0), "rb"), _Relay(os.fdopen(os.dup(1), "wb"))
    # What components read or print must stay out of the two pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    log.addHandler(relay)
    log.propagate = False
    warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    try:
        with signals.interruptible("SIGTERM"):
            threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
            _serve(requests, relay)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        log.error("%s", explain(error), exc_info=log.isEnabledFor(logging.DEBUG))
        sys.exit(1)


def _listen(incoming: BinaryIO, requests: "queue.SimpleQueue[Any]") -> None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while (request := pickle.load(incoming)) is not None:
            requests.put(request)
        requests.put(None)
        return
    os.kill(os.getpid(), signal.SIGTERM)
    requests.put(None)


def _serve(requests: "queue.SimpleQueue[Any]", relay: _Relay) -> None:
    import torch

    from pacrobust.assembly.datasets import DatasetCache
    from pacrobust.executors.local import execute

    surroundings, device_name, threads = requests.get()
    log.setLevel(surroundings.log_level)
    torch.set_num_threads(threads)
    device, datasets = torch.device(device_name), DatasetCache(surroundings.data)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    surroundings.restore()
    for packed, wait in iter(requests.get, None):
        relay.send("ended", execute(pickle.loads(packed), datasets, device, relay, wait=wait))


if __name__ == "__main__":
    main()
