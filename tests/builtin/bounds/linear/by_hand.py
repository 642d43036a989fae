"""CROWN as its paper has it, in NumPy, on dense matrices read off the nodes' forward passes."""

import numpy as np
import torch

from pacrobust_builtin.bounds.nodes import Relu


def matrices(node):
    """Return W for each input, and b."""
    sizes = [each.shape.numel() for each in node.inputs]
    units = torch.eye(sum(sizes) + 1, dtype=torch.float64)[:, 1:].split(sizes, 1)
    features = [x.reshape(-1, *each.shape) for x, each in zip(units, node.inputs, strict=True)]
    outputs = node(*features).detach().flatten(1).numpy()
    return np.split((outputs[1:] - outputs[0]).T, np.cumsum(sizes)[:-1], 1), outputs[0]


class ByHand:
    """The bounds of one image in L∞. `ends` holds each node's lower and upper ones."""

    def __init__(self, graph, image, radius):
        self.nodes, pixels = graph.nodes, image.flatten().numpy()
        self.layers = {n: matrices(n) for n in self.nodes[1:] if not isinstance(n, Relu)}
        self.ends = {self.nodes[0]: ((pixels - radius).clip(0, 1), (pixels + radius).clip(0, 1))}
        for node in self.nodes[1:]:
            if isinstance(node, Relu):
                self.ends[node] = tuple(end.clip(0) for end in self.refine(node.inputs[0]))
            else:
                eye = np.eye(node.shape.numel())
                self.ends[node] = self.by_intervals(node, eye), -self.by_intervals(node, -eye)

    def refine(self, node):
        (low, high), eye = self.ends[node], np.eye(node.shape.numel())
        high = np.where(low * high < 0, np.minimum(high, -self.by_lines(node, -eye)), high)
        low = np.where(low * high < 0, np.maximum(low, self.by_lines(node, eye)), low)
        self.ends[node] = low, high
        return low, high

    def over_box(self, node, rows):
        low, high = self.ends[node]
        return rows.clip(min=0) @ low + rows.clip(max=0) @ high

    def by_intervals(self, node, rows):
        weights, bias = self.layers[node]
        parts = zip(node.inputs, weights, strict=True)
        return rows @ bias + sum(self.over_box(each, rows @ weight) for each, weight in parts)

    def by_lines(self, start, rows):
        total, coefficients = 0, {start: rows}
        for node in reversed(self.nodes[1:]):
            if (rows := coefficients.get(node)) is None:
                continue
            if isinstance(node, Relu):
                low, high = self.ends[node.inputs[0]]
                is_unstable = low * high < 0
                above = np.divide(high, high - low, out=(high > 0) * 1.0, where=is_unstable)
                below = np.where(is_unstable, high > -low, above)
                total = total + rows.clip(max=0) @ (-low * above * is_unstable)
                parts = [rows.clip(min=0) * below + rows.clip(max=0) * above]
            else:
                weights, bias = self.layers[node]
                total, parts = total + rows @ bias, [rows @ weight for weight in weights]
            for each, part in zip(node.inputs, parts, strict=True):
                coefficients[each] = coefficients.get(each, 0) + part
        return total + self.over_box(self.nodes[0], coefficients[self.nodes[0]])

    def margins(self, label):
        last = self.nodes[-1]
        eye = np.eye(last.shape.numel())
        return np.maximum(
            *(way(last, eye[label] - eye) for way in (self.by_lines, self.by_intervals))
        )
