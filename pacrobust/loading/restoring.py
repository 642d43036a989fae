"""Training as it stood at a target's weights, to probe them or to go on from them."""

import contextlib
import copy
import tempfile
from collections.abc import Iterator
from pathlib import Path

import attrs
import numpy as np

from pacrobust.assembly.pools import RunSetup
from pacrobust.assembly.resolving import file_fingerprints
from pacrobust.assembly.teachers import Teachers
from pacrobust.assembly.trainers import threat_of
from pacrobust.config.check import CheckSettings
from pacrobust.core.augment import Augmenter
from pacrobust.core.context import Context
from pacrobust.core.dynamics import Dynamics
from pacrobust.core.feed import Feed
from pacrobust.core.progress import Progress
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.curvature.probing import ProbeResult, take_probe
from pacrobust.errors import InputError
from pacrobust.loading.run import Reopened
from pacrobust.loading.target import Target
from pacrobust.posterior_check.procedure import check_posterior
from pacrobust.results.check import PosteriorCheck
from pacrobust.storage import checkpoint
from pacrobust.training.schedule import learning_rates
from pacrobust.training.trainer import Trainer


@attrs.frozen(kw_only=True, eq=False)
class Restored:
    """All that it takes to go on training from a target's weights.

    A further step is `trainer.take_step(batch, context, dynamics.lr)`, with a batch from
    `trainer.feed`. Neither the target nor its folder is changed by that.

    Attributes:
        trainer: Holds a float32 copy of the network, the method with its pool and state, and the
            optimiser. Only a run's `last` weights come with their momentum.
        context: That of the step which ended at these weights.
        dynamics: The optimiser and its rates up to that step.
        warnings: Where this differs from how the training really stood.
    """

    trainer: Trainer
    context: Context
    dynamics: Dynamics
    warnings: list[str]


def restore(target: Target, progress: Progress) -> Restored:
    """Rebuild a run's training at the target's epoch, or start it at a file's weights."""
    config, origin = target.config, target.origin
    feed, threat = _feed(target, progress), threat_of(config)
    trainer = Trainer(target.network.measuring_copy(), config.method, feed, threat, config.train)
    rates, warnings = np.array([config.train.lr]), []
    if origin:
        steps = origin.run.provenance["steps_per_epoch"]
        trainer.epoch, trainer.step = origin.epoch + 1, (origin.epoch + 1) * steps
        if not target.request.sets("train.lr"):
            rates = learning_rates(origin.config.train, steps)[: trainer.step]
        warnings = list(_restore_state(trainer, target, origin))
    context = Context(
        threat=threat,
        generator=feed.streams.on_device("context"),
        epoch=origin.epoch if origin else 0,
        step=trainer.step,
        state=trainer.state,
    )
    dynamics = Dynamics.of(config.train, rates)
    return Restored(trainer=trainer, context=context, dynamics=dynamics, warnings=warnings)


def probe_restored(target: Target, restored: Restored, progress: Progress) -> ProbeResult:
    """Probe the weights. With a run's own settings this repeats the probe that the run took."""
    trainer = restored.trainer
    # `every` = 0 in a run means no probes, and skips the check of the sample sizes.
    settings = attrs.evolve(target.config.probe, every=1)
    with progress.stage("probe"), target.kernels():
        return take_probe(
            trainer.network,
            trainer.method,
            trainer.feed,
            restored.context,
            restored.dynamics,
            settings,
            progress.tick,
        )


def check_restored(
    target: Target,
    restored: Restored,
    first: ProbeResult,
    settings: CheckSettings,
    progress: Progress,
) -> PosteriorCheck:
    """Compare a probe of the weights with real SGD from them."""
    trainer, context, dynamics = restored.trainer, restored.context, restored.dynamics
    probing = target.config.probe
    with target.kernels():
        return check_posterior(first, trainer, context, dynamics, probing, settings, progress)


def _feed(target: Target, progress: Progress) -> Feed:
    config, splits, origin = target.config, target.splits, target.origin
    device = target.network.device
    streams, files = Streams(target.seed, device), file_fingerprints(config)
    with _teachers_folder(target) as folder, streams.as_global("prepare"):
        setup = RunSetup(
            config=config,
            splits=splits,
            datasets=target.datasets,
            device=device,
            teach=Teachers(folder, splits, target.datasets, device, progress),
            labels=dict(origin.state.labels) if origin and origin.state else {},
        )
        source = config.method.prepare(SplitSource(splits.train, device), setup)
    if origin and not target.request.sets("method"):
        held = origin.run.provenance["fingerprints"]
        for name, fingerprint in (files | setup.fingerprints).items():
            if held.get(name, fingerprint) != fingerprint:
                raise InputError(
                    f"The data of `{name}` is not what {target.path} was trained with. Restore it."
                )
    train = config.train
    augmenter = Augmenter(train.augment or (), splits.spec.classes, train.label_smoothing)
    return Feed(source, train.batch_size, streams, augmenter, len(splits.train))


@contextlib.contextmanager
def _teachers_folder(target: Target) -> Iterator[Path]:
    """Use the teachers of the run's suite if it has any, and otherwise leave no file behind."""
    if target.origin and (target.path.absolute().parent / ".teachers").is_dir():
        yield target.path.absolute().parent
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)


def _restore_state(trainer: Trainer, target: Target, origin: Reopened) -> Iterator[str]:
    if str(target.weights).endswith("_ema"):
        yield "SGD never stood at these averaged weights: σ² is what it would have there."
    saved = origin.state.trainer if origin.state else None
    if saved is None:
        yield f"{target.path} has no checkpoint, so any state that the method kept is missing."
        return
    device, latest = trainer.network.device, saved["epoch"] == trainer.epoch
    if type(trainer.method) is type(origin.config.method):
        trainer.state = checkpoint.to_device(copy.deepcopy(saved["method"]), device)
    if trainer.state and not latest:
        yield (
            f"The method's state is that of epoch {saved['epoch'] - 1}, the only one that is "
            f"saved, and these weights are from epoch {origin.epoch}."
        )
    if latest and target.weights == "last" and not target.request.sets("train.optimizer"):
        trainer.load_moments(checkpoint.to_device(saved["optimizer"], device))
