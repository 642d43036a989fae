"""Each side's bounds on all margins of the same images, and its CPU seconds."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.bounds.graph import checked_graph
from pacrobust_builtin.bounds.intervals import Box
from pacrobust_builtin.bounds.linear.margins import margins
from pacrobust_builtin.bounds.linear.region import Region
from pacrobust_builtin.bounds.nodes import Convolution, Linear, Node, Relu, Reshape, Scale

SECONDS = 0.5
"""A call is repeated for this long, and its fastest time counts."""


@attrs.frozen
class Case:
    """A network, its images, and the batch sizes that each side may choose from."""

    network: nn.Module
    images: Tensor
    labels: Tensor
    radius: float
    batch_sizes: Sequence[int]

    @property
    def rivals(self) -> Tensor:
        """Each image's other classes."""
        others = torch.arange(self.network(self.images[:1]).shape[1] - 1)
        return others + (others >= self.labels[:, None])


@attrs.frozen
class Side:
    """The margins to the `rivals`, at the fastest batch size."""

    margins: Tensor
    seconds: float
    batch_size: int


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Return a call's result and its least CPU time."""
    times: list[float] = []
    while sum(times) < SECONDS:
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
    return result, min(times)


def ours(case: Case, **options: Any) -> Side:
    """Bound the margins in one batch. Reading the network's graph is timed too."""

    def work() -> Tensor:
        graph = checked_graph(case.network, case.images)
        return margins(graph, Region.around(case.images, case.radius), case.labels, **options).lower

    lower, seconds = timed(work)
    return Side(lower.gather(1, case.rivals), seconds, len(lower))


def theirs(case: Case, python: Path) -> Side:
    """Run auto_LiRPA, with batch norm folded in and the normalisation applied to the box."""
    nodes = list(checked_graph(case.network, case.images).nodes[1:])
    box, logits = Box.around(case.images, case.radius), case.network(case.images)
    given = {"images": case.images, "lower": box.lower, "upper": box.upper}
    while isinstance(nodes[0], Scale | Reshape):
        given = {key: nodes[0](each) for key, each in given.items()}
        del nodes[0]
    units = torch.eye(logits.shape[1])
    given |= {"logits": logits, "differences": units[case.labels, None] - units[case.rivals]}
    for index, node in enumerate(nodes):
        if isinstance(node, Linear | Convolution):
            given |= {f"{index}.weight": node.weight, f"{index}.bias": node.bias}
    plan = {"layers": [*map(_layer, nodes)], "batch_sizes": case.batch_sizes, "seconds": SECONDS}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "case.json").write_text(json.dumps(plan), encoding="utf-8")
        save_file({k: each.contiguous() for k, each in given.items()}, folder / "case.safetensors")
        subprocess.run([python, Path(__file__).with_name("peer.py"), folder], check=True)
        found = load_file(folder / "theirs.safetensors")
    size = min(case.batch_sizes, key=lambda size: found[f"seconds {size}"])
    return Side(found[f"margins {size}"], float(found[f"seconds {size}"]), size)


def _layer(node: Node) -> list[Any]:
    """Return a class of `torch.nn` and its arguments."""
    if isinstance(node, Convolution):
        outputs, inputs, *kernel = node.weight.shape
        return ["Conv2d", inputs, outputs, kernel, node.stride, node.padding]
    if isinstance(node, Linear):
        return ["Linear", *reversed(node.weight.shape)]
    if isinstance(node, Relu | Reshape):
        return ["ReLU" if isinstance(node, Relu) else "Flatten"]
    raise pr.InputError(f"The peer gets only plain stacks of layers, and no {type(node).__name__}.")
