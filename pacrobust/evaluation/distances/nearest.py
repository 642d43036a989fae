"""The nearest misclassified points of a batch so far. Only the true network can add one."""

import attrs
import torch
from torch import Tensor, nn

from pacrobust.core.norms import Norm
from pacrobust.evaluation.rounding import scale
from pacrobust.evaluation.shortcuts import logits_in_pieces
from pacrobust.evaluation.verdicts import is_wrong

_OVERSHOOTS = tuple(2e-4 * 5**power for power in range(7))
_LEAST_GAIN = 1e-3  # of the leading logits, so that an overshoot outgrows rounding


@attrs.frozen(eq=False)
class Tangent:
    """The linear model of one class's lead over the label, at a shift of each image.

    Attributes:
        shift: From the image to the point.
        lead: The target's logit minus the label's. Above 0, the point is misclassified.
        gradient: The lead's gradient, which is finite.
        scale: The size of the leading logits.
    """

    shift: Tensor
    lead: Tensor
    gradient: Tensor
    scale: Tensor

    @property
    def gain(self) -> Tensor:
        """How much of the lead the linear model owes to the shift."""
        return (self.gradient * self.shift).flatten(1).sum(1)

    @property
    def stretch(self) -> Tensor:
        """The multiple of the shift at which the linear model's lead is 0."""
        return 1 - self.lead / self.gain.clamp(min=torch.finfo(self.lead.dtype).tiny)

    def unless(self, condition: Tensor, other: "Tangent") -> "Tangent":
        """Return these rows, but the other's where the condition holds."""
        pairs = zip(*(attrs.astuple(each, recurse=False) for each in (other, self)), strict=True)
        return Tangent(*(torch.where(per_image(condition, a), a, b) for a, b in pairs))


@attrs.define(kw_only=True, eq=False)
class Nearest:
    """A batch of correctly classified images, and the least distance to an error for each.

    Attributes:
        network: Gives the verdicts.
        fast: The copy that is searched.
        norm: Measures the distances.
        images: The clean images.
        labels: Their classes.
        distances: Infinite until a point is found.
    """

    network: nn.Module
    fast: nn.Module
    norm: Norm
    images: Tensor
    labels: Tensor
    distances: Tensor = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self.distances = self.images.new_full(self.labels.shape, torch.inf)

    def all_rows(self) -> Tensor:
        """Return the index of every row."""
        return torch.arange(len(self.images), device=self.images.device)

    def tangent(self, rows: Tensor, targets: Tensor, shift: Tensor) -> Tangent:
        """Linearise the targets' leads at these shifts."""
        points = (self.images[rows] + shift).clamp_(0, 1).requires_grad_()
        logits = self.fast(points)
        lead = (logits.gather(1, targets[:, None]) - logits.gather(1, self.labels[rows, None]))[
            :, 0
        ]
        size = scale(logits.detach()).nan_to_num()
        return Tangent(shift, lead.detach().nan_to_num(), gradient_of(lead, points), size)

    def logits(self, points: Tensor) -> Tensor:
        """Return the true network's logits."""
        return logits_in_pieces(self.network, points)

    def offer(self, rows: Tensor, points: Tensor) -> Tensor:
        """Check those points that would be nearer. Return which of them were classified rightly."""
        points = points.clamp(0, 1)
        sizes = self.norm.size(points - self.images[rows])
        right = sizes < self.distances[rows]
        if len(nearer := right.nonzero()[:, 0]):
            rows, sizes = rows[nearer], sizes[nearer]
            wrong = is_wrong(self.logits(points[nearer]), self.labels[rows])
            self.distances[rows] = torch.where(wrong, sizes, self.distances[rows])
            right[nearer] = ~wrong
        return right

    def cross(self, rows: Tensor, tangent: Tangent) -> None:
        """Go to a tangent's boundary, and ever further past it until the true network errs."""
        base = self.images[rows] + tangent.shift * per_image(
            tangent.stretch.clamp(0, 1), self.images
        )
        base, gradient = base.clamp_(0, 1), tangent.gradient
        missing = tangent.lead.neg().clamp(min=0)
        unit = (tangent.gain - tangent.lead).clamp(min=0) + _LEAST_GAIN * tangent.scale
        for overshoot in _OVERSHOOTS:
            step = self.norm.shortest(gradient, missing + overshoot * unit, base)
            if not len(left := self.offer(rows, base + step).nonzero()[:, 0]):
                return
            rows, base, gradient = rows[left], base[left], gradient[left]
            missing, unit = missing[left], unit[left]


def gradient_of(values: Tensor, points: Tensor, *, again: bool = False) -> Tensor:
    """Return each value's gradient in its point: 0 where the model gives none that is finite."""
    if not values.requires_grad:
        return torch.zeros_like(points)
    (found,) = torch.autograd.grad(values.sum(), points, retain_graph=again, materialize_grads=True)
    return found.contiguous().nan_to_num(0.0, 0.0, 0.0)


def per_image(values: Tensor, like: Tensor) -> Tensor:
    """Shape one value for each image so that it broadcasts over a batch."""
    return values.view(-1, *[1] * (like.dim() - 1))
