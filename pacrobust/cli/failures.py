"""Turning errors into a few lines and an exit code, unless `--debug` asks for the traceback."""

import contextlib
import functools
import inspect
import logging
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from pacrobust.core import signals
from pacrobust.core.faults import cause_of
from pacrobust.errors import InputError, PacrobustError

RUN_FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130

log = logging.getLogger("pacrobust")

_DEBUG = inspect.Parameter(
    "debug",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--debug", help="Show tracebacks.")],
)


def explained(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the `--debug` flag, and the exit codes that all commands share."""

    @functools.wraps(command)
    def guarded(*, debug: bool = False, **options: Any) -> None:
        with _plain_messages(debug):
            try:
                with signals.interruptible():
                    command(**options)
            except typer.Exit:
                raise
            except KeyboardInterrupt:
                with contextlib.suppress(OSError):  # the terminal may be what has gone
                    print("\nInterrupted. Run the same command to go on.", file=sys.stderr)
                raise typer.Exit(INTERRUPTED) from None
            except BrokenPipeError:
                raise
            except (Exception, SystemExit) as error:
                _report(error, debug)
                raise typer.Exit(
                    BAD_INPUT if isinstance(error, InputError) else RUN_FAILED
                ) from None

    signature = inspect.signature(command)
    guarded.__signature__ = signature.replace(parameters=[*signature.parameters.values(), _DEBUG])  # type: ignore[attr-defined]
    guarded.__annotations__ = {**command.__annotations__, "debug": _DEBUG.annotation}
    return guarded


def _report(error: BaseException, debug: bool) -> None:
    if debug:
        traceback.print_exc()
    advice = "" if debug or isinstance(error, PacrobustError) else "\n--debug shows the traceback."
    print(f"error: {cause_of(error)}{advice}", file=sys.stderr)


@contextlib.contextmanager
def _plain_messages(debug: bool) -> Iterator[None]:
    level = log.level
    with warnings.catch_warnings():
        if debug:
            log.setLevel(logging.DEBUG)
        else:
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
        try:
            yield
        finally:
            log.setLevel(level)
