"""How work reports its progress. `display` draws it."""

import contextlib
import math
from collections.abc import Iterator

from pacrobust.core import signals
from pacrobust.results.run import Run


class Progress:
    """Shows nothing. The other displays override what they show."""

    @contextlib.contextmanager
    def epochs(self, title: str, done: int, total: int) -> Iterator[None]:
        """Show a run's epochs, of which `done` were finished earlier."""
        yield

    def epoch_done(self, run: Run) -> None:
        """Show that the run's latest epoch is committed."""
        self.show_epoch(_figures(run))

    def show_epoch(self, figures: str) -> None:
        """Advance the run by one epoch, which had these figures."""

    @contextlib.contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[None]:
        """Show a piece of work of `total` ticks, if that is known. Stages nest."""
        yield

    def tick(self) -> None:
        """Advance the innermost stage by one batch."""
        signals.check()

    def lane(self) -> "Progress":
        """Return a display for one of several runs that go on at once, beside this one."""
        return Progress()

    def run_done(self) -> None:
        """Advance the stage that counts the runs of all lanes."""


def _figures(run: Run) -> str:
    text = f"loss {run.epochs['train_loss'][-1]:.3f}"
    robust = run.epochs["test_robust_accuracy"][-1]
    if math.isnan(robust):
        return text
    text += f", test robust {robust:.1%}"
    if "test_verified_accuracy" in run.epochs:
        verified = run.epochs["test_verified_accuracy"][-1]
        text += "" if math.isnan(verified) else f", verified {verified:.1%}"
    return text
