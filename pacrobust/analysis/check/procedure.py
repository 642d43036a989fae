"""The whole check, from a probe to its comparisons."""

import contextlib
from collections.abc import Iterator

import attrs

from pacrobust.analysis.check.chain import Chain
from pacrobust.analysis.check.inputs import Inputs
from pacrobust.analysis.check.judge import Judge
from pacrobust.analysis.check.progress import Progress
from pacrobust.analysis.check.rises import loss_rises
from pacrobust.analysis.check.walk import walk
from pacrobust.config.check import CheckSettings
from pacrobust.config.settings import ProbeSettings
from pacrobust.core.context import Context
from pacrobust.curvature.dynamics import Dynamics
from pacrobust.curvature.measure import Measurement
from pacrobust.errors import InputError, PacrobustError
from pacrobust.results.check import PosteriorCheck
from pacrobust.training.trainer import Trainer


def require_checkable(dynamics: Dynamics, settings: ProbeSettings) -> None:
    """Refuse, before any probe, what the check could not compare."""
    if dynamics.no_variance:
        raise InputError(
            f"{dynamics.no_variance} To check what that would do at these weights, set "
            "train.optimizer=sgd and train.nesterov=false, and give its rate."
        )
    if settings.loss != "method":
        raise InputError(
            "The check trains with the method's loss, so it has to probe that loss. Set "
            "probe.loss=method."
        )
    if not dynamics.lr:
        raise InputError("The schedule's rate is 0 here, so SGD would not move. Give a rate.")


def check_posterior(
    first: Measurement,
    trainer: Trainer,
    context: Context,
    dynamics: Dynamics,
    probing: ProbeSettings,
    settings: CheckSettings,
    progress: Progress,
) -> PosteriorCheck:
    """Compare a probe of a trainer's network with what copies of that trainer go on to do."""
    first = attrs.evolve(first, vectors=first.vectors.to(trainer.network.device))
    feed, count = trainer.feed, max(settings.noise_batches, probing.noise_sample)
    inputs = Inputs.of(first, feed, count, context.step, progress)
    judge, orders, rises = Judge(inputs, dynamics, settings), {}, []
    if probing.statistics == "running":
        judge.notes.append("The predictions take running statistics, and SGD takes the batch's.")
    for order in settings.orders if judge.is_worth_running() else ():
        route, prediction = judge.plan(order, feed)
        with _surviving(f"SGD with {order} batches", judge.notes, progress):
            walked = walk(Chain(trainer, context), first, route, probing, progress)
            orders[str(order)] = judge.compare(walked, route, prediction)
    with _surviving("The loss of drawn weights", judge.notes, progress):
        rises = loss_rises(first, settings.draws, progress)
    return PosteriorCheck(
        lr=dynamics.lr,
        momentum=dynamics.momentum,
        confidence=settings.confidence,
        noise_batches=count,
        noise_error=inputs.noise.error,
        curvature_error=inputs.curvature_error,
        orders=orders,
        rises=rises,
        notes=judge.notes,
    )


@contextlib.contextmanager
def _surviving(part: str, notes: list[str], progress: Progress) -> Iterator[None]:
    """Turn a part's failure into a note, since the other parts may have taken hours."""
    try:
        yield
    except Exception as error:
        progress.tick()  # raises an interrupt that a library has wrapped
        cause = error if isinstance(error, PacrobustError) else f"{type(error).__name__}: {error}"
        notes.append(f"{part} failed. {cause}")
