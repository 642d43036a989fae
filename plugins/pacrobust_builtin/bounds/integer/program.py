"""The constraints that hold exactly where a network's input lies in one image's box.

Every variable lies in [0, 1] and every row is scaled to about 1, so the solver's absolute
tolerances are shares of each feature's range, whatever the size of the weights.
"""

from collections.abc import Mapping
from typing import TypeAlias

import attrs
import numpy as np
from scipy import optimize, sparse

from pacrobust_builtin.bounds.graph import Graph
from pacrobust_builtin.bounds.integer.matrices import Matrices, Vector
from pacrobust_builtin.bounds.nodes import Node, Relu

Range: TypeAlias = tuple[Vector, Vector]


@attrs.frozen(eq=False)
class Features:
    """matrix·v + constant, where v is the program's variables."""

    matrix: sparse.csr_array
    constant: Vector

    def range(self) -> Range:
        lower, upper = self.matrix.minimum(0).sum(1), self.matrix.maximum(0).sum(1)
        return self.constant + lower, self.constant + upper


class Program:
    """The pixels come first among the variables, and then three for each unstable ReLU.

    A ReLU's input within [l, u] is u·s + l·t, and its output u·s. With a binary variable a,
    s ≤ a and t ≤ 1 − a let only one of the two be positive. A stable ReLU needs no variable.

    Args:
        graph: The network.
        matrices: Those of its affine nodes.
        pixels: The box.
        known: Bounds on the inputs of any of the ReLUs. Tighter ones leave fewer unstable.
    """

    def __init__(
        self,
        graph: Graph,
        matrices: Mapping[Node, Matrices],
        pixels: Range,
        known: Mapping[Node, Range],
    ) -> None:
        (lower, upper), self._pixels = pixels, pixels
        self._room = len(lower) + 3 * relu_count(graph)
        self._rows: list[tuple[sparse.csr_array, Vector, Vector]] = []
        self.integrality = np.zeros(0)
        values = {graph.nodes[0]: Features(_diagonal(upper - lower) @ self._new(len(lower)), lower)}
        for node in graph.nodes[1:]:
            inputs = [values[each] for each in node.inputs]
            if isinstance(node, Relu):
                values[node] = self._relu(inputs[0], known.get(node.inputs[0]))
            else:
                values[node] = _affine(matrices[node], inputs)
        self._logits, size = values[graph.nodes[-1]], len(self.integrality)
        self.constraints = [
            optimize.LinearConstraint(matrix[:, :size], *sides) for matrix, *sides in self._rows
        ]

    def margin(self, label: int, other: int) -> tuple[Vector, float]:
        """Return the coefficients and the constant of one logit's lead over another."""
        own, others = self._logits.matrix[[label, other]].toarray()[:, : len(self.integrality)]
        return own - others, float(self._logits.constant[label] - self._logits.constant[other])

    def point(self, variables: Vector) -> Vector:
        """Return the pixels of a solution."""
        lower, upper = self._pixels
        point: Vector = lower + (upper - lower) * variables[: len(lower)].clip(0, 1)
        return point

    def _new(self, count: int, *, is_binary: bool = False) -> sparse.csr_array:
        """Add variables, and return the rows that pick them."""
        start = len(self.integrality)
        self.integrality = np.append(self.integrality, np.full(count, is_binary))
        entries = np.ones(count), (np.arange(count), start + np.arange(count))
        return sparse.csr_array(entries, shape=(count, self._room))

    def _relu(self, features: Features, known: Range | None) -> Features:
        lower, upper = features.range()
        if known is not None:  # a bound that is NaN says nothing
            lower, upper = np.fmax(lower, known[0]), np.fmin(upper, known[1])
        is_active = lower >= 0
        output = _diagonal(is_active.astype(float)) @ features.matrix
        if len(rows := np.flatnonzero(~is_active & ~(upper <= 0))):
            above, below = self._new(len(rows)), self._new(len(rows))
            switch, zeros = self._new(len(rows), is_binary=True), np.zeros(len(rows))
            positive, negative = _diagonal(upper[rows]) @ above, _diagonal(lower[rows]) @ below
            scale = 1 / (upper - lower)[rows]
            split = _diagonal(scale) @ (positive + negative - features.matrix[rows])
            self._rows += [
                (split, scale * features.constant[rows], scale * features.constant[rows]),
                (above - switch, zeros - np.inf, zeros),
                (below + switch, zeros - np.inf, zeros + 1),
            ]
            output = output + _diagonal(np.ones(len(lower)))[:, rows] @ positive
        return Features(output, features.constant * is_active)


def relu_count(graph: Graph) -> int:
    """Return how many ReLUs one image passes."""
    return sum(node.shape.numel() for node in graph.nodes if isinstance(node, Relu))


def _affine(node: Matrices, inputs: list[Features]) -> Features:
    pairs = list(zip(node.weights, inputs, strict=True))
    first, *rest = (weight @ each.matrix for weight, each in pairs)
    return Features(sum(rest, first), node.bias + sum(w @ each.constant for w, each in pairs))


def _diagonal(values: Vector) -> sparse.csr_array:
    return sparse.diags_array(values, format="csr")
