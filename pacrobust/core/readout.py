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
        width: The number of classes, by which they are known among several outputs.
        key: Which output they are, if several have that width and none is named `logits`.
        probabilities: Whether it returns those instead.
        pairs: Whether one image must go in twice, since `squeeze()` would take the batch's axis.
        warnings: What the user should hear of these choices.
    """

    width: int
    key: str | int | None = None
    probabilities: bool = False
    pairs: bool = False
    warnings: tuple[str, ...] = ()

    def __call__(self, model: Model, inputs: Tensor) -> Tensor:
        if self.pairs and len(inputs) == 1:
            return self(model, torch.cat([inputs, inputs]))[:1]
        scores = self._chosen(model(inputs), len(inputs))
        scores = scores if scores.dim() == 2 else scores.reshape(len(scores), -1)
        if scores.shape[1] == 1:
            first = 1 - scores if self.probabilities else torch.zeros_like(scores)
            scores = torch.cat([first, scores], dim=1)
        if self.probabilities:
            scores = scores.clamp(min=torch.finfo(scores.dtype).tiny).log()
        return scores.to(torch.promote_types(inputs.dtype, torch.float32))

    def _chosen(self, output: Any, count: int) -> Tensor:
        """Look at every call, since a model may return more in training mode than in eval mode."""
        if (named := _named_logits(output)) is not None:
            return named
        outputs = _outputs(output)
        fitting = [key for key, each in outputs.items() if _width(each, count) == self.width]
        if len(fitting) != 1 and self.key not in fitting:
            raise _unclear(outputs, count)
        chosen: Tensor = outputs[self.key if self.key in fitting else fitting[0]]
        return chosen


def find_readout(model: Model, inputs: Tensor, classes: int, *, or_more: bool = False) -> Readout:
    """Try a model in eval mode on two or more inputs. Labels show only that it has `or_more`."""
    count = len(inputs)
    with torch.no_grad():
        readout = _by_shape(_outputs(output := model(inputs)), count, classes, or_more)
        scores = readout._chosen(output, count)
    if scores.numel() == count and bool(((scores >= 0) & (scores <= 1)).all()):
        with torch.enable_grad():
            output = model(inputs.clone().requires_grad_().clone())
            squashed = _is_squashed(readout._chosen(output, count))
        warnings = (*readout.warnings, PROBABILITIES if squashed else _MAYBE_PROBABILITY)
        readout = attrs.evolve(readout, probabilities=squashed, warnings=warnings)
    try:
        with torch.no_grad():
            pairs = readout._chosen(model(inputs[:1]), 1).shape != (1, *scores.shape[1:])
    except (InputError, RuntimeError, IndexError, ValueError, AssertionError, torch.jit.Error):
        pairs = True
    return attrs.evolve(readout, pairs=pairs)


def _named_logits(output: Any) -> Tensor | None:
    named = (
        output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    )
    return named if isinstance(named, Tensor) else None


def _outputs(output: Any) -> Mapping[Any, Any]:
    if (named := _named_logits(output)) is not None:
        return {0: named}
    if isinstance(output, tuple | list):
        return dict(enumerate(output))
    return output if isinstance(output, Mapping) else {0: output}


def _by_shape(outputs: Mapping[Any, Any], count: int, classes: int, or_more: bool) -> Readout:
    """Find the logits by their shape, and say so if another output could be meant."""
    widths = {key: width for key, each in outputs.items() if (width := _width(each, count))}
    enough = {key: width for key, width in widths.items() if width >= classes} or widths
    fitting = {key: width for key, width in enough.items() if width == classes} or enough
    if len(set(fitting.values())) != 1:
        raise _unclear(outputs, count)
    first, *others = fitting
    text = (
        f"Several of the model's outputs could be its logits, and output[{first!r}] is scored. If "
        "another is meant, return it alone, or under the name `logits`."
    )
    doubtful = len(enough if or_more else fitting) > 1
    return Readout(width=fitting[first], key=first if others else None, warnings=(text,) * doubtful)


def _unclear(outputs: Mapping[Any, Any], count: int) -> InputError:
    shapes = ", ".join(map(_described, outputs.values()))
    return InputError(
        f"For {count} images the model returned {shapes}. Have it return logits of shape "
        "(N, classes), alone or under the name `logits`, in training mode too."
    )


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
