"""What runs inside a Slurm job. It loads without torch, so that it handles signals at once."""

import logging
import os
import signal

import attrs

from pacrobust.core import signals
from pacrobust.core.display import showing
from pacrobust.core.progress import Progress
from pacrobust.errors import PacrobustError
from pacrobust.executors.serialization import Surroundings, unpack
from pacrobust.results.jobs import slurm

log = logging.getLogger("pacrobust")

WARNING_SIGNAL = "USR2"


@attrs.frozen(kw_only=True)
class SlurmTask:
    """One run. Its checkpoint is its whole state, so a requeued job simply starts again."""

    surroundings: Surroundings
    packed: bytes
    device: str
    requeues: int

    def __call__(self) -> None:
        log.setLevel(min(self.surroundings.log_level, logging.INFO))
        stops = ("SIGTERM", f"SIG{WARNING_SIGNAL}")
        # submitit's own handlers end the process on the spot, and give up after three time-outs.
        for name in stops:
            signal.signal(getattr(signal, name), signal.SIG_IGN)
        with showing() as progress:
            try:
                with signals.interruptible(*stops):
                    finished = self._run(progress)
            except KeyboardInterrupt:
                self._requeue()
                finished = False
            except PacrobustError as error:
                log.error("%s", error)
                finished = False
        if not finished:
            raise SystemExit(1)

    def _run(self, progress: Progress) -> bool:
        import torch

        from pacrobust.assembly.datasets import DatasetCache
        from pacrobust.core.device import select
        from pacrobust.executors.local import execute

        cores = os.environ.get("SLURM_CPUS_PER_TASK")
        if cores and not os.environ.get("OMP_NUM_THREADS"):
            torch.set_num_threads(int(cores))
        self.surroundings.restore()
        job, datasets = unpack(self.packed), DatasetCache(self.surroundings.data)
        return execute(job, datasets, select(self.device), progress, wait=True) == "finished"

    def _requeue(self) -> None:
        """Go back in the queue, unless Slurm has cancelled or requeued the job already."""
        job = os.environ["SLURM_JOB_ID"]
        # The last task of an array has the array's own number, which would mean all its tasks.
        if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
            job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
        advice = "The same command resumes the run."
        try:
            if slurm("squeue", "--noheader", f"--jobs={job}", "--format=%T").strip() != "RUNNING":
                log.info("Stopped by Slurm. If it does not requeue the job: %s", advice.lower())
            elif int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= self.requeues:
                log.error("Stopped, and not requeued more than %d times. %s", self.requeues, advice)
            else:
                log.info("Stopped. Requeueing the job, to go on from its last whole epoch.")
                slurm("scontrol", "requeue", job)
        except PacrobustError as error:
            log.error("Stopped, and cannot requeue: %s %s", error, advice)
