"""Signs that a network's input gradient is of no use to an attack."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pacrobust.core.batch import Batch
from pacrobust.core.threat import Threat
from pacrobust.evaluation.passes import Passes
from pacrobust.evaluation.rounding import ROUNDING, differ, scale

_STEP = 0.25  # PGD's, as a share of the radius
_DEAD_SHARE = 0.01
_LEAST_GAIN = 0.1
_MISLED_SHARE = 0.25
_MISSED = 0.8  # honest networks at large radii reach 0.6
_FEWEST_MISLED = 4
_FEWEST_DIFFERENCES = 16


def gradient_signs(passes: Passes, batch: Batch, threat: Threat) -> Iterator[str]:
    """Yield what is wrong with the gradient at some images that survived the attacks."""
    inputs = batch.images.clone().requires_grad_()
    logits, gradient = _logits(passes, inputs), torch.zeros_like(inputs)
    if logits.requires_grad:
        with passes.scoring("suspicion"):
            total = _log_odds(logits, batch.labels).sum()
            (gradient,) = torch.autograd.grad(total, inputs, materialize_grads=True)
    logits, sample = logits.detach(), f"of {len(batch)} images that survived"
    if broken := int((~gradient.isfinite()).flatten(1).any(1).sum()):
        yield f"The input gradient is NaN or infinite on {broken} {sample}."
    elif (dead := int((gradient == 0).flatten(1).all(1).sum())) > _DEAD_SHARE * len(batch):
        if not _is_constant(passes, batch.images, logits):
            yield f"The input gradient is zero on {dead} {sample}."
    elif not differ(logits, _logits(passes, batch.images)):
        yield from _finite_differences(passes, batch, threat, logits, gradient)


def _finite_differences(
    passes: Passes, batch: Batch, threat: Threat, logits: Tensor, gradient: Tensor
) -> Iterator[str]:
    """Compare the gradient with what a step of PGD's size does: along it, and at random."""
    images, resolved = batch.images, ROUNDING * scale(logits)

    def changes(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predicted and the true change of the loss, where they are above rounding."""
        before, after = (logits if x is images else _logits(passes, x) for x in (start, end))
        true = _log_odds(after, batch.labels) - _log_odds(before, batch.labels)
        predicted = (gradient * (end - start)).flatten(1).sum(1)
        kept = true.isfinite() & (torch.maximum(predicted.abs(), true.abs()) > resolved)
        return predicted[kept], true[kept]

    step = _STEP * threat.radius * threat.direction(gradient, images)
    predicted, true = changes(images, threat.project(images + step, images))
    misled = int((true < _LEAST_GAIN * predicted).sum())
    if misled >= max(_FEWEST_MISLED, _MISLED_SHARE * len(batch)):
        yield (
            f"A step along the input gradient fails to raise the loss on {misled} of {len(batch)} "
            "images that survived."
        )
        return
    generator = passes.streams.on_device("evaluation", "suspicion", "direction")
    shift = _STEP * (threat.sample(images, generator) - images)
    predicted, true = changes((images - shift).clamp(0, 1), images + shift)
    enough = len(true) >= max(_FEWEST_DIFFERENCES, len(batch) / 2)
    if enough and (true - predicted).abs().median() > _MISSED * predicted.abs().median():
        yield "The input gradient misses most of what a small random step does to the loss."


def _logits(passes: Passes, points: Tensor) -> Tensor:
    """A random network draws the same numbers in every call, unless it has its own generator."""
    with passes.scoring("suspicion"), torch.set_grad_enabled(points.requires_grad):
        logits: Tensor = passes.pieces(passes.network)(points)
    return logits


def _log_odds(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the loss whose softplus is the cross-entropy. Confidence does not saturate it."""
    others = logits.scatter(1, labels[:, None], -torch.inf)
    return others.logsumexp(1) - logits.gather(1, labels[:, None])[:, 0]


def _is_constant(passes: Passes, images: Tensor, logits: Tensor) -> bool:
    """Say whether the answer ignores the image, in which case a gradient of zero is right."""
    elsewhere = (1 - images, torch.zeros_like(images), torch.ones_like(images))
    return not any(differ(logits, _logits(passes, each)) for each in elsewhere)
