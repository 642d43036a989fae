"""The errors that pacrobust raises on purpose. Each message gives a cause and a remedy."""

import difflib
from collections.abc import Iterable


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


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the known names and lists them all."""
    names = sorted(known)
    if not names:
        return "There are none."
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}Known: {', '.join(names)}."
