"""When a run is probed, and the recording of each probe."""

import logging
from typing import Any

import numpy as np

from pacrobust.config.describe import to_table
from pacrobust.config.settings import ProbeSettings, RunConfig
from pacrobust.curvature.dynamics import Dynamics
from pacrobust.curvature.measure import hessian_batches, measure
from pacrobust.results.run import Note, Run
from pacrobust.runner import signals
from pacrobust.runner.assembly import context_of
from pacrobust.runner.display import Display
from pacrobust.runner.faults import cause_of
from pacrobust.training.schedule import drops_within
from pacrobust.training.trainer import Trainer

log = logging.getLogger("pacrobust")

_TIMING_KEYS = ("every", "at", "around_drops", "after_drops")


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


def lacks_probe(run: Run, settings: ProbeSettings, trainer: Trainer) -> bool:
    """Say whether the trainer's present step is still to be probed under these settings."""
    table = _measuring_table(settings, trainer)
    if not settings.every or table not in run.probes.settings:
        return settings.every > 0
    same = run.probes["settings"] == run.probes.settings.index(table)
    return not np.any(same & (run.probes["step"] == trainer.step))


def record_probe(run: Run, trainer: Trainer, config: RunConfig, display: Display) -> None:
    """Probe the trainer's present weights. A failure is recorded, and training goes on."""
    context = context_of(trainer)
    dynamics = Dynamics.of(config.train, trainer.rates[: trainer.step])
    try:
        with display.stage("probe"):
            probe = measure(
                trainer.network,
                trainer.method,
                trainer.feed,
                context,
                dynamics,
                config.probe,
                display.tick,
            ).probe
    except (Exception, SystemExit) as error:
        signals.check()
        text = f"The probe at step {trainer.step} failed: {cause_of(error)}"
        log.warning("%s", text, exc_info=log.isEnabledFor(logging.DEBUG))
        run.notes.append(Note("probe", context.epoch, text))
        return
    place = {"epoch": context.epoch, "step": trainer.step}
    place["end_of_epoch"] = trainer.step % trainer.feed.steps == 0
    run.probes.append(place | probe.row(), _measuring_table(config.probe, trainer))
    if probe.no_variance and not any(note.text == probe.no_variance for note in run.notes):
        run.notes.append(Note("probe", context.epoch, probe.no_variance))


def _measuring_table(settings: ProbeSettings, trainer: Trainer) -> dict[str, Any]:
    """Return the settings that a probe's figures depend on, with the sample sizes filled in."""
    table = {key: value for key, value in to_table(settings).items() if key not in _TIMING_KEYS}
    batches = hessian_batches(settings, trainer.feed)
    return table | {"batches": batches, "noise_batches": settings.noise_sample}
