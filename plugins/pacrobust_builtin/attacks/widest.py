"""AT-PR's generator: the adversarial example that sits in the widest adversarial region."""

from typing import Literal

import attrs
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

import pacrobust as pr
from pacrobust_builtin.attacks.ascent import Ascent
from pacrobust_builtin.attacks.landscape import Landscape, WorstCase, each
from pacrobust_builtin.attacks.objectives import log_odds

_PUBLISHED_RADIUS = 8 / 255


@attrs.frozen(kw_only=True)
class Widest(pr.Attack):
    """Makes candidates by PGD, and keeps the one that lies farthest from a correct answer."""

    candidates: int = pr.option(10, "PGD runs, each from its own random start.", at_least=1)
    steps: tuple[int, int] = pr.option(
        (7, 12), "Fewest and most PGD steps; each candidate draws its number.", at_least=1
    )
    scaled_step_size: tuple[float, float] = pr.option(
        (0.004, 0.01), "Range of a candidate's step at radius 8/255; it scales with it.", above=0
    )
    descent_steps: int = pr.option(20, "Most steps back towards a correct answer.", at_least=1)
    distance: Literal["l2", "linf"] = pr.option("l2", "The norm that measures that way back.")

    def __attrs_post_init__(self) -> None:
        for name in ("steps", "scaled_step_size"):
            low, high = getattr(self, name)
            if low > high:
                raise pr.InputError(f"{name} is a range: write [{high:g}, {low:g}].")

    def perturb(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
        objective: pr.Objective | None = None,
        stop_early: bool = False,
    ) -> Tensor:
        _require_running_statistics(model)
        landscape = Landscape(model, images, labels, threat, objective or log_odds(labels))
        rows = landscape.all_rows()
        ascents = self._ascents(landscape, generator)
        ends = []
        for ascent in ascents:
            start = [threat.sample(images, generator)]
            if objective is None:
                points = ascent.worst_point(start, stop_early=False)
            else:
                points = ascent.last_point(start)
            ends.append(landscape.visit(points, rows, differentiable=False))
        widths = self._widths(
            landscape,
            torch.stack([end.points for end in ends]),
            torch.stack([end.wrong for end in ends]),
            images.new_tensor([ascent.step_size for ascent in ascents]),
        )
        widest = WorstCase(images)
        for end, width in zip(ends, widths, strict=True):
            widest.offer(rows, end.points, torch.where(end.wrong, width, end.values), end.wrong)
        return widest.points

    def _ascents(self, landscape: Landscape, generator: torch.Generator) -> list[Ascent]:
        drawn = landscape.images.new_empty(self.candidates)
        sizes = drawn.uniform_(*self.scaled_step_size, generator=generator).tolist()
        counts = drawn.random_(self.steps[0], self.steps[1] + 1, generator=generator).tolist()
        scale = landscape.threat.radius / _PUBLISHED_RADIUS
        return [
            Ascent(landscape, int(count), size * scale)
            for count, size in zip(counts, sizes, strict=True)
        ]

    def _widths(self, landscape: Landscape, starts: Tensor, wrong: Tensor, sizes: Tensor) -> Tensor:
        """Return how far each (candidate, example) descends until it is classified correctly."""
        points = starts.clone()
        # All candidates share one queue, so that batches stay full as examples finish.
        queue = wrong.nonzero()
        for _ in range(self.descent_steps):
            if not len(queue):
                break
            batches = queue.split(len(landscape.images))
            queue = torch.cat([_descend(landscape, points, pairs, sizes) for pairs in batches])
        order = 2 if self.distance == "l2" else torch.inf
        widths: Tensor = torch.linalg.vector_norm((points - starts).flatten(2), order, dim=2)
        return widths


def _descend(landscape: Landscape, points: Tensor, pairs: Tensor, sizes: Tensor) -> Tensor:
    """Step those (candidate, example) pairs that are still misclassified, and return them."""
    candidates, rows = pairs.unbind(1)
    visit = landscape.visit(points[candidates, rows], rows)
    if visit.wrong.any():
        size = each(sizes[candidates] * visit.wrong, visit.points)
        moved = visit.points - size * landscape.threat.direction(visit.gradient())
        points[candidates, rows] = moved.clamp(0, 1)
    return pairs[visit.wrong]


def _require_running_statistics(model: nn.Module) -> None:
    if any(isinstance(layer, _BatchNorm) and layer.training for layer in model.modules()):
        raise pr.InputError(
            "widest lets each example stop by itself, which batch statistics would not survive. "
            "Attack under running statistics, as at-pr does, or call model.eval() first."
        )
