"""How a check ends, and the report of all checks on one component."""

import contextlib
import logging
import textwrap
from collections.abc import Callable, Iterator
from typing import Literal

import attrs

from pacrobust.errors import InputError, PacrobustError, explain

log = logging.getLogger("pacrobust")


class FaultError(PacrobustError):
    """A component breaks its contract."""


class CannotRun(BaseException):
    """A check cannot run. It is no `Exception`, so that no component's handler swallows it."""


@attrs.frozen
class Verdict:
    """The end of one check. Unless it passed, `message` gives the cause and the remedy."""

    check: str
    outcome: Literal["passed", "failed", "skipped"]
    message: str = ""


@attrs.frozen(repr=False)
class Report:
    """The verdicts on one component or suite."""

    subject: str
    verdicts: tuple[Verdict, ...]

    @property
    def failed(self) -> dict[str, str]:
        """The message of each check that failed, by its name."""
        return {each.check: each.message for each in self.verdicts if each.outcome == "failed"}

    @property
    def skipped(self) -> dict[str, str]:
        """The reason for each check that could not run, by its name."""
        return {each.check: each.message for each in self.verdicts if each.outcome == "skipped"}

    def require(self, *, allow_skips: bool = False) -> None:
        """Raise `AssertionError` with the whole report, unless every check ran and passed."""
        __tracebackhide__ = True
        if self.failed or (self.skipped and not allow_skips):
            raise AssertionError(repr(self))

    def __repr__(self) -> str:
        lines, said = [self.subject], set()
        for verdict in self.verdicts:
            word = "FAILED" if verdict.outcome == "failed" else verdict.outcome
            again = verdict.message in said
            lines.append(f"  {word:<7}  {verdict.check}{' (as above)' if again else ''}")
            if verdict.message and not again:
                said.add(verdict.message)
                lines.append(textwrap.indent(verdict.message, " " * 13))
        return "\n".join(lines)


def run_check(name: str, run: Callable[[], object]) -> Verdict:
    """Run one check. Whatever the component raises becomes a verdict."""
    try:
        run()
    except CannotRun as obstacle:
        return Verdict(name, "skipped", str(obstacle))
    except (Exception, SystemExit) as error:
        log.debug("The check '%s' failed.", name, exc_info=True)
        advice = "\nRepair that error; `pacrobust plugin check --debug` shows its traceback."
        ours = isinstance(error, PacrobustError)
        return Verdict(name, "failed", explain(error) + ("" if ours else advice))
    return Verdict(name, "passed")


@contextlib.contextmanager
def may_decline(what: str) -> Iterator[None]:
    """Skip the check if the component refuses its input openly, with an `InputError`."""
    try:
        yield
    except InputError as error:
        raise CannotRun(f"It declines {what}: {error}") from error
