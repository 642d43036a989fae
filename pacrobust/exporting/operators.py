"""Rewriting an ONNX graph in the few operators that verifiers read.

Marabou reads no division, no average pooling and no constant that must be broadcast. The exported
file is compared with the model afterwards, so a faulty rewrite cannot go unnoticed.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto, NodeProto, helper, numpy_helper

PLAIN = ("Add", "BatchNormalization", "Conv", "Flatten", "Gemm", "MatMul", "Relu", "Reshape")
_EPSILON = 2.0**-17  # near the usual one, and 1 − ε is a float32

Floats = NDArray[np.float64]


class _Graph:
    """A graph's constants and shapes, with the nodes that have been rewritten so far."""

    def __init__(self, model: ModelProto) -> None:
        graph = onnx.shape_inference.infer_shapes(model).graph
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        values = (*graph.input, *graph.value_info, *graph.output)
        self.types = {value.name: value.type.tensor_type for value in values}
        self.uses = Counter(name for node in graph.node for name in node.input)
        self.uses.update(value.name for value in graph.output)
        self.nodes: list[NodeProto] = []
        self.scalings: dict[str, tuple[str, Floats, Floats]] = {}

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(s.dim_value for s in self.types[name].shape.dim) if name in self.types else ()

    def node(
        self, operator: str, source: str, output: str, *constants: ArrayLike, **options: Any
    ) -> NodeProto:
        names = [f"{output}.{operator}.{i}" for i in range(len(constants))]
        self.constants |= {
            k: np.asarray(v, np.float32) for k, v in zip(names, constants, strict=True)
        }
        return helper.make_node(operator, [source, *names], [output], output, **options)


def plainer(model: ModelProto) -> ModelProto:
    """Return the same function in `PLAIN` operators, wherever a rule below applies."""
    _drop_identities(model)
    graph = _Graph(model)
    for node in model.graph.node:
        rule = _RULES.get(node.op_type)
        rewritten = rule(graph, node) if rule else None
        graph.nodes.append(node if rewritten is None else rewritten)
    read = {name for node in graph.nodes for name in node.input}
    constants = [numpy_helper.from_array(v, k) for k, v in graph.constants.items() if k in read]
    whole = helper.make_graph(
        graph.nodes, "model", model.graph.input, model.graph.output, constants
    )
    domains = {"", *(node.domain for node in graph.nodes)}
    versions = [each for each in model.opset_import if each.domain in domains]
    return helper.make_model(
        whole, opset_imports=versions, ir_version=model.ir_version, producer_name="pacrobust"
    )


def unusual(model: ModelProto) -> list[str]:
    """Name the operators that a verifier may refuse or, as Marabou does dilation, overlook."""
    found = []
    for node in model.graph.node:
        options = _options(node)
        if node.op_type not in PLAIN:
            found.append(node.op_type)
        elif node.op_type == "Conv":
            found += ["grouped Conv"] * (options.get("group", 1) > 1)
            found += ["dilated Conv"] * (max(options.get("dilations", [1])) > 1)
    return list(dict.fromkeys(found))


def _drop_identities(model: ModelProto) -> None:
    """Remove the casts and reshapes that change nothing, joining the names on their two sides."""
    types, kept, renamed = _Graph(model).types, [], dict[str, str]()
    for node in model.graph.node:
        source, output = node.input[0] if node.input else "", node.output[0]
        is_same = source in types and types[source] == types.get(output)
        if not (is_same and node.op_type in ("Cast", "Identity", "Reshape")):
            kept.append(node)
        elif output != model.graph.output[0].name:
            renamed[output] = renamed.get(source, source)
        else:
            source = renamed.get(source, source)
            renamed = {k: output if v == source else v for k, v in renamed.items()}
            renamed[source] = output
    for node in kept:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    del model.graph.node[:], model.graph.value_info[:]
    model.graph.node.extend(kept)


def _options(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _arithmetic(graph: _Graph, node: NodeProto) -> NodeProto | None:
    """Arithmetic with a constant for each channel, such as a normalisation, is a batch norm."""
    first, second = (name in graph.constants for name in node.input)
    source, constant = node.input[::-1] if first else node.input
    shape, output = graph.shape(source), node.output[0]
    if first == second or len(shape) < 2 or shape != graph.shape(output):
        return None
    values = np.broadcast_to(graph.constants[constant], shape).astype(np.float64)
    by_channel = np.moveaxis(values, 1, 0).reshape(shape[1], -1)
    if (by_channel != by_channel[:, :1]).any() or (first and node.op_type == "Div"):
        return None
    value = by_channel[:, 0]
    scale, shift = np.ones_like(value), np.zeros_like(value)
    if node.op_type in ("Mul", "Div"):
        scale = value if node.op_type == "Mul" else 1 / value
    elif node.op_type == "Sub":
        scale, shift = (-scale, value) if first else (scale, -value)
    else:
        shift = value
    if source in graph.scalings and graph.uses[source] == 1:
        graph.nodes = [each for each in graph.nodes if source not in each.output]
        source, inner_scale, inner_shift = graph.scalings[source]
        scale, shift = scale * inner_scale, scale * inner_shift + shift
    graph.scalings[output] = source, scale, shift
    statistics = np.zeros_like(value), np.full_like(value, 1 - _EPSILON)
    return graph.node(
        "BatchNormalization", source, output, scale, shift, *statistics, epsilon=_EPSILON
    )


def _average(graph: _Graph, node: NodeProto) -> NodeProto | None:
    """A mean over windows or over a whole feature map is a convolution."""
    source, output, options = node.input[0], node.output[0], _options(node)
    shape, pads = graph.shape(source), options.get("pads", [0] * 4)
    uneven = options.get("ceil_mode") or (any(pads) and not options.get("count_include_pad"))
    axes = sorted(axis % 4 for axis in options.get("axes", ()))
    if len(shape) != 4 or uneven or (node.op_type == "ReduceMean" and axes != [2, 3]):
        return None
    kernel, channels = options.get("kernel_shape", shape[2:]), shape[1]
    weight = np.multiply.outer(np.eye(channels), np.ones(kernel) / np.prod(kernel))
    window = {"kernel_shape": kernel, "strides": options.get("strides", [1, 1]), "pads": pads}
    window |= {"dilations": [1, 1], "group": 1}
    pooled = output if options.get("keepdims", 1) else f"{output}.pooled"
    convolution = graph.node("Conv", source, pooled, weight, np.zeros(channels), **window)
    if pooled == output:
        return convolution
    graph.nodes.append(convolution)
    return graph.node("Flatten", pooled, output, axis=1)


def _reshape(graph: _Graph, node: NodeProto) -> NodeProto | None:
    """Unlike a reshape, `Flatten` does not fix the batch size, which α,β-CROWN varies."""
    before, after = graph.shape(node.input[0]), graph.shape(node.output[0])
    if len(after) != 2 or before[:1] != after[:1]:
        return None
    return graph.node("Flatten", node.input[0], node.output[0], axis=1)


def _second_logit(graph: _Graph, node: NodeProto) -> NodeProto | None:
    """The constant beside a binary classifier's one logit is a linear layer's bias."""
    constant, source = node.input[0], node.input[-1]
    sizes = graph.shape(source), graph.shape(node.output[0])
    if constant not in graph.constants or sizes != ((1, 1), (1, 2)):
        return None
    bias = [graph.constants[constant].item(), 0]
    return graph.node("Gemm", source, node.output[0], [[0], [1]], bias, transB=1)


_RULES: dict[str, Callable[[_Graph, NodeProto], NodeProto | None]] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _arithmetic),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool", "ReduceMean"), _average),
    **dict.fromkeys(("Reshape", "Squeeze"), _reshape),
    "Concat": _second_logit,
}
