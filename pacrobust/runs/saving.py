"""Adding to the results of a run that has ended."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from pacrobust.errors import InputError
from pacrobust.measuring.refutation import withdrawing
from pacrobust.results import store
from pacrobust.results.loading import recipe
from pacrobust.results.run import Run, score_name
from pacrobust.storage import checkpoint
from pacrobust.storage.folder import RunFolder
from pacrobust.storage.lock import locked


@contextlib.contextmanager
def amending(folder: Path) -> Iterator[Run]:
    """Hold a run's lock, yield its results, and commit them unless the block raises.

    They go into the checkpoint too, if there is one, so a later `bench` keeps the change. Where
    `best` is the last epoch, both names hold one `Score`: change it in place.
    """
    store.read_run(folder)  # taking the lock would create a folder that is not there
    with locked(folder):
        files, stored = RunFolder(folder), store.read_run(folder)
        state = files.load(repair=True)
        run = state.run if state else stored
        if (run.seed, recipe(run)) != (stored.seed, recipe(stored)):
            raise InputError(
                f"{folder / checkpoint.FILE_NAME} belongs to another run than the results beside "
                "it. Restore the folder's own."
            )
        check_ended(run, folder)
        for name in run.best_epochs:
            if (shared := score_name(run, name)) in run.evaluation:
                run.evaluation[name] = run.evaluation[shared]

        def save() -> None:
            if state:
                files.commit(state)
            else:
                store.write_run(folder, run)

        with withdrawing(run, save):
            yield run
        save()


def why_foreign(run: Run) -> str:
    """Say why a tracked or imported run cannot be measured from its folder; else nothing."""
    foreign = run.is_imported or run.provenance.get("tracked")
    return "pacrobust did not train it and cannot rebuild its model" if foreign else ""


def why_unfinished(run: Run, *, may_diverge: bool = False) -> str:
    """Say what a run is in place of finished; else nothing."""
    ended = run.status == "finished" or (may_diverge and run.status == "diverged")
    return "" if ended else f"it is {run.status}"


def check_ended(run: Run, folder: Path) -> None:
    """Refuse a run whose weights or scores may still change."""
    if why_unfinished(run, may_diverge=True):
        raise InputError(
            f"{folder} is {run.status}, and only a run that has ended takes more results. "
            "Complete it first."
        )
