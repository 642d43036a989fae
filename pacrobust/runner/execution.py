"""Running one job so that its failure is recorded and stops no other."""

import contextlib
import logging
import traceback

import torch

from pacrobust.errors import DivergedError, PacrobustError, explain
from pacrobust.results.atomic import remove_leftovers, write_bytes
from pacrobust.results.run import Status
from pacrobust.runner.display import Display
from pacrobust.runner.folder import RunFolder
from pacrobust.runner.library import Library
from pacrobust.runner.lock import locked
from pacrobust.runner.plan import Job
from pacrobust.runner.trial import Trial

log = logging.getLogger("pacrobust")

TRACEBACK_FILE = "traceback.txt"


def execute(job: Job, library: Library, device: torch.device, display: Display) -> Status:
    """Complete a job, and return how it ended. An interrupt is recorded and raised again."""
    with locked(job.folder):
        remove_leftovers(job.folder)
        try:
            run = Trial(job, library, device, display).complete()
        except KeyboardInterrupt:
            _mark(job, "interrupted")
            raise
        except DivergedError as error:
            log.error("%s: %s", job.title, error)
            return _mark(job, "diverged", str(error))
        except Exception as error:
            _report(job, error)
            return _mark(job, "failed", explain(error))
        (job.folder / TRACEBACK_FILE).unlink(missing_ok=True)
    log.info("%s: %s", job.title, run.status)
    return run.status


def _report(job: Job, error: Exception) -> None:
    path, advice = job.folder / TRACEBACK_FILE, ""
    if not isinstance(error, PacrobustError):
        with contextlib.suppress(PacrobustError):
            write_bytes(path, traceback.format_exc().encode())
            advice = f"\nThe traceback is in {path}. After a fix, the same command resumes."
    debug = log.isEnabledFor(logging.DEBUG)
    log.error("%s failed: %s%s", job.title, explain(error), advice, exc_info=debug)


def _mark(job: Job, status: Status, reason: str = "") -> Status:
    # On a full disk this cannot be written either, and the first error says it all.
    with contextlib.suppress(PacrobustError):
        RunFolder(job.folder).mark(status, reason)
    return status
