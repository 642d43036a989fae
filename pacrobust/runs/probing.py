"""When a run is probed, and the recording of each probe."""

import contextlib
import logging

from pacrobust.assembly.trainers import context_of
from pacrobust.config.describe import to_table
from pacrobust.config.settings import ProbeSettings, RunConfig
from pacrobust.config.structure import build
from pacrobust.core import signals
from pacrobust.core.dynamics import Dynamics
from pacrobust.core.faults import cause_of
from pacrobust.core.progress import Progress
from pacrobust.curvature.probing import as_measured, measuring_table, take_probe
from pacrobust.errors import InputError
from pacrobust.results.run import Note, Run
from pacrobust.training.schedule import drops_within
from pacrobust.training.trainer import Trainer

log = logging.getLogger("pacrobust")


def probe_steps(config: RunConfig, steps_per_epoch: int) -> set[int]:
    """Return the numbers of completed steps at which a run is probed."""
    probe, epochs = config.probe, config.train.epochs
    if not probe.every:
        return set()
    near = min(probe.around_drops, epochs)
    after = {*range(probe.every - 1, epochs, probe.every), *probe.at}
    after |= set(range(epochs - max(1, near), epochs))
    steps = set()
    for drop in drops_within(config.train):
        after |= {drop - 1, *range(drop - near, drop + near + 1)} if near else {drop - 1}
        steps |= {drop * steps_per_epoch + later for later in probe.after_drops}
    steps |= {(epoch + 1) * steps_per_epoch for epoch in after}
    return {step for step in steps if 0 < step <= epochs * steps_per_epoch}


def lacks_probe(run: Run, settings: ProbeSettings) -> bool:
    """Say whether the last epoch is still to be probed. Tables show the latest probe."""
    probes = run.probes
    if not settings.every or not probes.rows:
        return settings.every > 0
    latest = probes.settings[probes["settings"][-1]]
    with contextlib.suppress(InputError):  # a later release may have added an option
        latest = to_table(build(ProbeSettings, latest))
    wanted = measuring_table(settings, run.provenance["steps_per_epoch"])
    if "precision" not in latest:  # float32 serves for TF32 too, and is all that a CPU gives
        wanted.pop("precision", None)
    keys = {*wanted, "precision", "start"}  # these two are left out at their defaults
    same = all(latest.get(key) == wanted.get(key) for key in keys)
    return not (same and probes["step"][-1] == run.epochs["step"][-1])


def record_probe(run: Run, trainer: Trainer, config: RunConfig, progress: Progress) -> None:
    """Probe the trainer's present weights. A failure is recorded, and training goes on."""
    context = context_of(trainer)
    dynamics = Dynamics.of(config.train, trainer.rates[: trainer.step])
    try:
        with progress.stage("probe"):
            probe = take_probe(
                trainer.network,
                trainer.method,
                trainer.feed,
                context,
                dynamics,
                config.probe,
                progress.tick,
            ).probe
    except (Exception, SystemExit) as error:
        signals.check()
        text = f"The probe at step {trainer.step} failed: {cause_of(error)}"
        log.warning("%s", text, exc_info=log.isEnabledFor(logging.DEBUG))
        run.notes.append(Note("probe", context.epoch, text))
        return
    place = {"epoch": context.epoch, "step": trainer.step}
    place["end_of_epoch"] = trainer.step % trainer.feed.steps == 0
    settings = as_measured(config.probe, trainer.network.device)
    run.probes.append(place | probe.row(), measuring_table(settings, trainer.feed.steps))
    if probe.no_variance and not any(note.text == probe.no_variance for note in run.notes):
        run.notes.append(Note("probe", context.epoch, probe.no_variance))
    for text in probe.notes:
        if not any(note.text == text for note in run.notes):
            log.warning("%s", text)
            run.notes.append(Note("probe", context.epoch, text))
