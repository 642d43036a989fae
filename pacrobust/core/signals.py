"""Treating a request to end the process as Ctrl-C, and making sure that neither gets lost."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_received: list[int] = []


@contextlib.contextmanager
def interruptible(*also: str) -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGINT, SIGTERM and SIGHUP.

    One that the caller handles or ignores, as under nohup, is left alone unless `also` names it.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with contextlib.ExitStack() as stack:
        for name in dict.fromkeys(("SIGINT", "SIGTERM", "SIGHUP", *also)):
            if number := getattr(signal, name, None):
                handler = signal.getsignal(number)
                if name in also or handler in (signal.SIG_DFL, signal.default_int_handler):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, _interrupt)
        stack.callback(_received.clear)
        try:
            yield
        except Exception:
            check()
            raise


def check() -> None:
    """Raise an interrupt again that a destructor or a plugin swallowed, or a library wrapped."""
    if _received:
        raise KeyboardInterrupt


def _interrupt(number: int, _frame: object) -> None:
    # Schedulers send several signals at once, and the later ones must not cut the tidying short.
    first = not _received
    _received.append(number)
    if first or number == signal.SIGINT:
        raise KeyboardInterrupt
