"""The images that a threat allows, and the least that a linear function takes on them."""

from typing import Self

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

from pacrobust_builtin.bounds.intervals import Box
from pacrobust_builtin.bounds.linear.rows import Rows, channels_last

_DUAL_ORDER = {"l2": 2, "l1": torch.inf}


@attrs.frozen(eq=False)
class Region:
    """A box for each image. In L2 and L1 only its part within `radius` of `centre + shift`."""

    box: Box
    norm: str = "linf"
    radius: float = torch.inf
    shift: Tensor | None = None

    @classmethod
    def around(cls, images: Tensor, radius: float, norm: str = "linf") -> Self:
        """Return the norm's ball, cut to the pixel range."""
        images = channels_last(images)
        box = Box.around(images, radius)
        return cls(box, norm, radius, None if norm == "linf" else images - box.centre)

    def __getitem__(self, images: Tensor) -> Self:
        box = Box(self.box.centre[images], self.box.radius[images])
        return attrs.evolve(self, box=box, shift=None if self.shift is None else self.shift[images])

    def lowest(self, rows: Rows) -> Tensor:
        """Bound a·(x − centre) from below for each row a, by the box or else by the ball."""
        by_box = self._by_box(rows)
        return by_box if self.shift is None else by_box.maximum(self._by_ball(rows, self.shift))

    def minimiser(self, rows: Rows) -> Tensor:
        """Return the x at which `lowest` is reached, for dense rows. It may be beyond the box."""
        centre = rows.pick(self.box.centre)
        corner = centre.addcmul(rows.pick(self.box.radius), rows.values.sign(), value=-1)
        if self.shift is None:
            return corner
        flat = rows.values.flatten(1)
        if self.norm == "l1":
            steepest = flat.abs().argmax(1, keepdim=True)
            flat = torch.zeros_like(flat).scatter_(1, steepest, flat.gather(1, steepest))
        on_ball = centre + rows.pick(self.shift) - self.radius * F.normalize(flat).view_as(centre)
        is_ball = self._by_ball(rows, self.shift) > self._by_box(rows)
        return on_ball.where(is_ball.view(-1, *[1] * (centre.dim() - 1)), corner)

    def _by_box(self, rows: Rows) -> Tensor:
        return -dot(rows.pick(self.box.radius), rows.values.abs())

    def _by_ball(self, rows: Rows, shift: Tensor) -> Tensor:
        axes = tuple(range(1, rows.values.dim()))
        length: Tensor = torch.linalg.vector_norm(rows.values, _DUAL_ORDER[self.norm], axes)
        return dot(rows.pick(shift), rows.values) - self.radius * length


def dot(scratch: Tensor, other: Tensor) -> Tensor:
    """Return each row's inner product. It overwrites `scratch`."""
    products = scratch.mul_(other)
    return products.sum(tuple(range(1, products.dim()))) if products.dim() > 1 else products
