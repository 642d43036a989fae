"""Complete verification by mixed-integer linear programming (MILP; Tjeng et al., 2019)."""

import time
from collections.abc import Mapping
from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.bounds.graph import Graph, checked_graph
from pacrobust_builtin.bounds.integer.matrices import Matrices, matrices_of, on_host
from pacrobust_builtin.bounds.integer.program import Program, Range, relu_count
from pacrobust_builtin.bounds.integer.solver import search
from pacrobust_builtin.bounds.intervals import Box
from pacrobust_builtin.bounds.linear import margins, relaxation
from pacrobust_builtin.bounds.linear.region import Region
from pacrobust_builtin.bounds.nodes import Node, Relu

_WIDENING = 1e-5
"""What rounding may have cut from CROWN's boxes, as a share of a layer's largest bound."""

_STEPS = 5
_GAPS = 1e9, 0.0
"""The first point settles the sign, unless rounding spoils it. Then the search goes to the end."""


@attrs.frozen(kw_only=True)
class Exact(pr.Verifier):
    """Proves an image robust or finds a point that breaks it, if time allows. For small networks.

    CROWN goes first, and SciPy's MILP solver gets the classes that it leaves open.
    """

    cost: ClassVar[float] = 1e5

    time_limit: float = pr.option(
        30.0,
        "Seconds on the clock for each image, after which it stays unknown. The solver may take "
        "a few more to stop.",
        above=0,
    )
    max_size: int = pr.option(
        20_000, "A network with more pixels and ReLUs than this, in sum, is refused.", at_least=1
    )

    def check_model(self, model: nn.Module, images: Tensor) -> None:
        self._graph(model, images)

    @torch.no_grad()
    def verify(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
    ) -> pr.Proof:
        graph, region = self._graph(model, images), Region.around(images, threat.radius)
        bounds, points = margins.margins(graph, region, labels, steps=_STEPS), images.clone()
        verified, is_open = bounds.verified(labels), bounds.open_classes(labels).cpu()
        rows = (~verified & _is_right(model, images, labels)).nonzero()[:, 0].tolist()
        matrices = matrices_of(graph, images.device) if rows else {}
        for row in rows:
            one, deadline = slice(row, row + 1), time.monotonic() + self.time_limit
            program = _program(graph, matrices, region.box, row, _known(graph, region, row))
            rivals = [x for x in bounds.lower[row].argsort().tolist() if is_open[row, x]]
            question = _Question(
                model, images[one], labels[one], threat, bounds.slack[row].tolist()
            )
            verified[row], points[one] = question.settle(program, rivals, deadline)
        return pr.Proof(verified, counterexamples=points)

    def _graph(self, model: nn.Module, images: Tensor) -> Graph:
        graph = checked_graph(model, images)
        if (size := images[0].numel() + relu_count(graph)) > self.max_size:
            raise pr.InputError(
                f"`exact` is for small networks, and this one has {size:,} pixels and ReLUs, more "
                f"than its max_size of {self.max_size:,}. Verify with `crown`, export the network "
                "for an outside verifier, or raise max_size."
            )
        return graph


@attrs.frozen(eq=False)
class _Question:
    """Whether one image, as a batch of one, keeps its label by more than each class's `slack`."""

    model: nn.Module
    image: Tensor
    label: Tensor
    threat: pr.Threat
    slack: list[float]

    def settle(self, program: Program, rivals: list[int], deadline: float) -> tuple[bool, Tensor]:
        """Return whether no rival can win, and a misclassified point or else the image."""
        is_proved, label = True, int(self.label)
        for rival in rivals:
            for gap in _GAPS:
                seconds, ceiling = deadline - time.monotonic(), self.slack[rival]
                answer = search(program, label, rival, ceiling=ceiling, gap=gap, seconds=seconds)
                if answer.point is None:
                    is_proved &= answer.is_proved
                    break
                point = self.image.new_tensor(answer.point).view(self.image.shape)
                point = self.threat.project(point, self.image)
                if not _is_right(self.model, point, self.label):
                    return False, point
                is_proved = False
        return is_proved, self.image


def least_margins(graph: Graph, box: Box, labels: Tensor) -> Tensor:
    """Return each label's least lead over each class within its box, with no limit on time.

    It uses no bound of IBP or CROWN, so it can judge them. NaN marks a failure of the solver.
    """
    matrices, least = matrices_of(graph, labels.device), []
    for row, label in enumerate(labels.tolist()):
        program, classes = _program(graph, matrices, box, row, {}), range(graph.nodes[-1].shape[0])
        least.append([0 if x == label else search(program, label, x).margin for x in classes])
    return box.centre.new_tensor(least)


def _program(
    graph: Graph, matrices: Mapping[Node, Matrices], box: Box, row: int, known: Mapping[Node, Range]
) -> Program:
    centre, radius = on_host(box.centre[row]), on_host(box.radius[row])
    return Program(graph, matrices, (centre - radius, centre + radius), known)


def _known(graph: Graph, region: Region, row: int) -> dict[Node, Range]:
    """Return CROWN's bounds on one image's inputs of ReLUs."""
    boxes = relaxation.boxes(graph, region[torch.tensor([row], device=region.box.centre.device)])
    known = {}
    for node in (each.inputs[0] for each in graph.nodes if isinstance(each, Relu)):
        centre, radius = on_host(boxes[node].centre), on_host(boxes[node].radius)
        radius = radius + _WIDENING * (abs(centre) + radius).max()
        known[node] = centre - radius, centre + radius
    return known


def _is_right(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    logits: Tensor = model(images.clone())  # a model may change its input in place
    return logits.argmax(1) == labels
