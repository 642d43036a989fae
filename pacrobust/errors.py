"""The errors that pacrobust raises on purpose. Each message gives a cause and a remedy."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class PacrobustError(Exception):
    """Something went wrong that the message explains without a traceback."""


class InputError(PacrobustError, ValueError):
    """A mistake in an argument, a suite, a dataset or a folder. The command line exits with 2."""


class MissingDataError(InputError):
    """Files are absent. The runner answers by downloading, or by skipping an optional run."""


class DivergedError(PacrobustError):
    """A loss or a weight is no longer finite."""


class RobustnessWarning(UserWarning):
    """A measurement may look better than the model is."""


def explain(error: BaseException) -> str:
    """Return our own message as it is, and any other error with its type and its place."""
    if isinstance(error, PacrobustError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    # The innermost frame outside the numerical libraries is most likely the faulty one.
    ours = [f for f in frames if not {"torch", "numpy"} & set(Path(f.filename).parts)]
    place = f" (in {Path(ours[-1].filename).name}, line {ours[-1].lineno})" if ours else ""
    return f"{type(error).__name__}: {error}{place}"


def nearest(name: str, known: Iterable[str]) -> str:
    """Return a question that offers the nearest of the known names, or nothing."""
    close = difflib.get_close_matches(name.lower(), sorted(known), n=1)
    return f"Did you mean '{close[0]}'? " if close else ""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the known names and lists them all."""
    names = sorted(known)
    return f"{nearest(name, names)}Known: {', '.join(names) or 'none'}."
