"""Folding batch norm's running statistics into the convolutions before it."""

import copy
import inspect
import operator
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from pacrobust.core.acceleration import cpu_accelerated
from pacrobust.evaluation.cpu.layers import BatchLastConv2d, FrozenBatchNorm

_STATISTICS = ("running_mean", "running_var", "eps", "weight", "bias")


def folded(module: nn.Module) -> nn.Module:
    """Return the module with every traceable part folded. It is modified, so pass a copy.

    Tracing can miss what a module does, such as a custom backward pass: check the result.
    """
    convolutions = [m for m in module.modules() if m is not module and isinstance(m, nn.Conv2d)]
    if not convolutions:
        return module
    try:
        traced = fx.symbolic_trace(module)
    except Exception:  # its forward branches on the data, or does anything else to a proxy
        for name, child in module.named_children():
            setattr(module, name, folded(child))
        return module
    for node in list(traced.graph.nodes):
        _fold(traced, node)
    if cpu_accelerated(convolutions[0].weight.device):
        batch_last = not any(_needs_usual_layout(traced, node) for node in traced.graph.nodes)
        for node in traced.graph.nodes:
            _use_cpu_layer(traced, node, batch_last=batch_last)
    for node in reversed(traced.graph.nodes):
        _drop_if_idle(traced, node)
    traced.delete_all_unused_submodules()
    traced.recompile()
    # Its class is its own, and would print a traceback for an error that the caller handles.
    type(traced).__call__ = nn.Module.__call__  # type: ignore[method-assign]
    return traced


def _fold(traced: fx.GraphModule, node: fx.Node) -> None:
    statistics = _statistics(traced, node)
    if statistics is None or not node.args:
        return
    source: Any = node.args[0]
    convolution = _plain_layer(traced, source, nn.Conv2d)
    if convolution is None or any(user is not node and _reads(user) for user in source.users):
        return
    fused = copy.deepcopy(convolution)  # the original may be called elsewhere too
    with torch.no_grad():
        fused.weight, fused.bias = fuse_conv_bn_weights(fused.weight, fused.bias, *statistics)
    source.target = f"folded_{node.name}"
    traced.add_submodule(source.target, fused)
    node.replace_all_uses_with(source)
    traced.graph.erase_node(node)


def _needs_usual_layout(traced: fx.GraphModule, node: fx.Node) -> bool:
    """Say whether a node would copy batch-last features back, which costs more than it gains."""
    if node.op != "call_module":
        return node.target in (torch.cat, torch.concat, F.conv2d, F.group_norm, F.layer_norm)
    layer = traced.get_submodule(str(node.target))
    if isinstance(layer, nn.Conv2d):
        return not BatchLastConv2d.suits(layer)
    return isinstance(layer, nn.GroupNorm | nn.LayerNorm | nn.InstanceNorm2d)


def _use_cpu_layer(traced: fx.GraphModule, node: fx.Node, *, batch_last: bool) -> None:
    """Replace a convolution, or a batch norm that could not be folded."""
    statistics, convolution = _statistics(traced, node), _plain_layer(traced, node, nn.Conv2d)
    if statistics and node.args:
        layer: nn.Module = FrozenBatchNorm(*statistics)
    elif convolution and node.args and batch_last:
        layer = BatchLastConv2d(convolution)
    else:
        return
    node.op, node.target = "call_module", f"frozen_{node.name}"
    node.args, node.kwargs = node.args[:1], {}
    traced.add_submodule(node.target, layer)


def _drop_if_idle(traced: fx.GraphModule, node: fx.Node) -> None:
    """Remove an identity or an unused look-up. Between small layers their calls add up."""
    if _plain_layer(traced, node, nn.Identity) is not None and node.args:
        source: Any = node.args[0]
        node.replace_all_uses_with(source)
    elif node.users or not (node.op == "get_attr" or node.target is getattr):
        return
    traced.graph.erase_node(node)


def _statistics(traced: fx.GraphModule, node: fx.Node) -> list[Any] | None:
    """Return what a node normalises by, if it is a batch norm under running statistics."""
    if (layer := _plain_layer(traced, node, nn.BatchNorm2d)) is not None:
        given = {name: getattr(layer, name) for name in (*_STATISTICS, "training")}
    elif node.target is F.batch_norm:
        bound = inspect.signature(F.batch_norm).bind(*node.args, **node.kwargs)
        bound.apply_defaults()
        given = {name: _constant(traced, value) for name, value in bound.arguments.items()}
    else:
        return None
    found = [given[name] for name in _STATISTICS]
    if given["training"] or found[0] is None or any(isinstance(x, fx.Node) for x in found):
        return None
    return found


def _plain_layer(traced: fx.GraphModule, node: fx.Node, kind: type[nn.Module]) -> Any:
    """Return the layer that a node calls, if it is exactly of this kind and has no hooks."""
    layer = traced.get_submodule(str(node.target)) if node.op == "call_module" else None
    if layer is None or type(layer) is not kind:
        return None
    return None if layer._forward_hooks or layer._forward_pre_hooks else layer


def _constant(traced: fx.GraphModule, value: object) -> object:
    if isinstance(value, fx.Node) and value.op == "get_attr":
        return operator.attrgetter(str(value.target))(traced)
    return value


def _reads(user: fx.Node) -> bool:
    """Say whether a node reads its input's values, and not just its shape."""
    return not (user.target is getattr and user.args[1] in ("ndim", "shape"))
