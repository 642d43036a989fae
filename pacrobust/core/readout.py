"""From whatever a model returns to logits of shape (N, classes)."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import torch
from torch import Tensor

from pacrobust.errors import InputError

Model = Callable[[Tensor], Any]

PROBABILITIES = (
    "The model returns probabilities, so their logarithms stand in for logits. Where a softmax or "
    "a sigmoid saturates it has no gradient, and robust accuracy is then too high. Return the "
    "logits."
)
_MAYBE_PROBABILITY = (
    "The model's one output lies between 0 and 1 but comes from no sigmoid, so it is read as a "
    "logit, with the classes parting at 0. If it is a probability, return its logit."
)
_SQUASHING = ("Sigmoid", "Softmax")
_RESHAPING = ("Squeeze", "Unsqueeze", "View", "Reshape", "Select", "Slice", "ToCopy", "Clone")


@attrs.frozen(kw_only=True)
class Readout:
    """How to call one model for its logits.

    Attributes:
        key: Which of several outputs they are, unless one is named `logits`.
        probabilities: Whether it returns those instead.
        pairs: Whether one image must go in twice, since `squeeze()` would take the batch's axis.
        warnings: What the user should hear of these choices.
    """

    key: str | int = 0
    probabilities: bool = False
    pairs: bool = False
    warnings: tuple[str, ...] = ()

    def __call__(self, model: Model, inputs: Tensor) -> Tensor:
        if self.pairs and len(inputs) == 1:
            return self(model, torch.cat([inputs, inputs]))[:1]
        scores = self._chosen(model(inputs))
        scores = scores if scores.dim() == 2 else scores.reshape(len(scores), -1)
        if scores.shape[1] == 1:
            first = 1 - scores if self.probabilities else torch.zeros_like(scores)
            scores = torch.cat([first, scores], dim=1)
        if self.probabilities:
            scores = scores.clamp(min=torch.finfo(scores.dtype).tiny).log()
        return scores.float()

    def _chosen(self, output: Any) -> Tensor:
        named = _named_logits(output)
        chosen: Tensor = output[self.key] if named is None else named
        return chosen


def find_readout(model: Model, inputs: Tensor, classes: int) -> Readout:
    """Try a model in eval mode on two or more inputs. It has this many classes, or more."""
    with torch.no_grad():
        key, warnings = _key(output := model(inputs), len(inputs), classes)
        readout = Readout(key=key, warnings=warnings)
        scores = readout._chosen(output)
    if scores.numel() == len(inputs) and bool(((scores >= 0) & (scores <= 1)).all()):
        with torch.enable_grad():
            squashed = _is_squashed(readout._chosen(model(inputs.clone().requires_grad_().clone())))
        warnings += (PROBABILITIES if squashed else _MAYBE_PROBABILITY,)
        readout = Readout(key=key, probabilities=squashed, warnings=warnings)
    try:
        with torch.no_grad():
            pairs = readout._chosen(model(inputs[:1])).shape != (1, *scores.shape[1:])
    except (RuntimeError, IndexError, ValueError, AssertionError, torch.jit.Error):
        pairs = True
    return attrs.evolve(readout, pairs=pairs)


def _named_logits(output: Any) -> Tensor | None:
    named = (
        output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    )
    return named if isinstance(named, Tensor) else None


def _key(output: Any, count: int, classes: int) -> tuple[str | int, tuple[str, ...]]:
    """Find the logits by their shape, and never choose between shapes that both could be."""
    outputs: Mapping[Any, Any] = {0: output}
    if (named := _named_logits(output)) is not None:
        outputs = {0: named}
    elif isinstance(output, Mapping | tuple | list):
        outputs = output if isinstance(output, Mapping) else dict(enumerate(output))
    widths = {key: width for key, each in outputs.items() if (width := _width(each, count))}
    enough = {key: width for key, width in widths.items() if width >= classes} or widths
    fitting = {key: width for key, width in enough.items() if width == classes} or enough
    if len(set(fitting.values())) != 1:
        shapes = ", ".join(_described(each) for each in outputs.values())
        raise InputError(
            f"For {count} images the model returned {shapes}. Have it return logits of shape "
            f"(N, classes), alone or under the name `logits`."
        )
    first, *others = fitting
    text = (
        f"Several of the model's outputs could be its logits, and output[{first!r}] is scored. If "
        "another is meant, return it alone, or under the name `logits`."
    )
    return first, (text,) if others else ()


def _width(value: object, count: int) -> int:
    """Return the number of classes that an output could score, or 0."""
    if not isinstance(value, Tensor) or not value.is_floating_point():
        return 0
    if value.shape[:1] != (count,) or any(side != 1 for side in value.shape[2:]):
        return 0
    return max(2, value[0].numel())


def _described(value: object) -> str:
    if not isinstance(value, Tensor):
        return f"a {type(value).__name__}"
    return f"the shape {tuple(value.shape)}" + ("" if value.is_floating_point() else " in integers")


def _is_squashed(scores: Tensor) -> bool:
    node = scores.grad_fn
    while node is not None and node.name().startswith(_RESHAPING):
        node = node.next_functions[0][0]
    return node is not None and node.name().startswith(_SQUASHING)
