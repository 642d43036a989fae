"""Error messages for whatever a component raises."""

import contextlib
from collections.abc import Iterator

from pacrobust.core import signals
from pacrobust.errors import InputError, PacrobustError, explain


def cause_of(error: BaseException) -> str:
    """Explain an error, with a remedy where its kind has one."""
    text = explain(error)
    if isinstance(error, SystemExit):
        return f"A component called exit() where it should raise an error: {text}"
    if isinstance(error, MemoryError) or any(
        words in text for words in ("out of memory", "can't allocate memory")
    ):
        return f"{text}\nMemory ran out. Run fewer --jobs, or use a smaller model or batch."
    return text


@contextlib.contextmanager
def before_starting() -> Iterator[None]:
    """Make whatever a component raises while a suite is checked a reason to refuse the suite."""
    try:
        yield
    except InputError:
        raise
    except PacrobustError as error:
        raise InputError(str(error)) from error
    except (Exception, SystemExit) as error:
        signals.check()
        raise InputError(
            f"{cause_of(error)}\nNothing has started. Correct that component or its options, or "
            "leave the run out with --only; --debug shows the traceback."
        ) from error
