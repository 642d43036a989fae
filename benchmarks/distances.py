"""Compare L1 attacks and curves with adv-lib's, and a curve's cost with that of `ensemble`.

    python benchmarks/distances.py runs/pgd-at-seed0 --data DIR --l1-radius 8

It uses a finished run's last weights, and exits with 1 if a target is missed. Seconds are CPU time
on a CPU. The comparison in L1 needs `pip install --no-deps adv-lib`.
"""

import argparse
import functools
import importlib.util
import sys
import time
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np
import torch
from tabulate import tabulate
from torch import Tensor, nn

import pacrobust as pr
from pacrobust.core.source import SplitSource
from pacrobust.evaluation.distances import find_curve
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.shortcuts import search_copy
from pacrobust.results.score import Score

TOLERANCE = 1.0  # percentage points
MOST_COST = 3.0
BATCH_SIZE = 128

T = TypeVar("T")


@attrs.frozen(eq=False)
class Bench:
    """One network and its test images."""

    judge: Judge
    test: SplitSource

    def timed(self, work: Callable[[], T]) -> tuple[T, float]:
        """Return the work's result and its seconds."""
        clock = time.process_time if self.test.device.type == "cpu" else time.perf_counter
        started = clock()
        return work(), clock() - started

    def unattacked(self, threat: pr.Threat) -> Score:
        """Return a score without attacks, so that its curve owes nothing to them."""
        return Score(norm=threat.norm, radius=threat.radius, clean=self.judge.clean(self.test))

    def attacked(self, name: str, threat: pr.Threat, **options: Any) -> tuple[float, float]:
        """Return the percentage of images that withstand one of our attacks, and the seconds."""
        attack, clean = pr.registry.create("attack", name, **options), self.judge.clean(self.test)
        outcome, seconds = self.timed(
            lambda: self.judge.accuracy(self.test, attack, threat, name, clean=clean.correct)
        )
        return 100 * outcome.accuracy.value, seconds

    def peer(self, attack: Callable[[nn.Module, Tensor, Tensor], Tensor]) -> tuple[Tensor, float]:
        """Return the L1 distances of a peer's misclassified points, and the seconds."""
        network, found, total = self.judge.network, [], 0.0
        for batch in self.test.in_order(BATCH_SIZE):
            fast, points = search_copy(network, batch.images[:4]), batch.images.clone()
            right = network(points).argmax(1) == batch.labels
            task = functools.partial(attack, fast, points[right], batch.labels[right])
            moved, seconds = self.timed(task)
            points[right], total = moved.detach().clamp(0, 1), total + seconds
            # Its points may lie on the boundary to rounding, so either network's error counts.
            wrong = [each(points).argmax(1) != batch.labels for each in (network, fast)]
            sizes = (points - batch.images).flatten(1).abs().sum(1)
            found.append(torch.where(wrong[0] | wrong[1], sizes, torch.inf))
        return torch.cat(found).cpu(), total


def cost(bench: Bench, threat: pr.Threat) -> dict[str, bool]:
    """Print a curve beside `ensemble`, and return the target."""
    score = bench.unattacked(threat)
    curve, seconds = bench.timed(lambda: find_curve(bench.judge, bench.test, score))
    robust, its_seconds = bench.attacked("ensemble", threat)
    print(
        f"{score.threat}: clean {score.clean_accuracy:.1%}, ensemble {robust:.1f}% in "
        f"{its_seconds:.1f} s, curve {curve.accuracy(threat.radius):.1%} in {seconds:.1f} s. "
        f"{curve.warning or 'No warning.'}",
        flush=True,
    )
    ratio = seconds / its_seconds
    return {f"a curve costs {ratio:.2f} times ensemble (at most 3)": ratio <= MOST_COST}


def against_adv_lib(bench: Bench, radius: float, steps: int) -> dict[str, bool]:
    """Print both sides' robust accuracy in L1, and return the targets."""
    if importlib.util.find_spec("visdom") is None:  # imported only for plots that we do not ask for
        sys.modules["visdom"] = types.ModuleType("visdom")
    attacks = importlib.import_module("adv_lib.attacks")

    def both_losses(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        shared = {"eps": radius, "norm": 1, "use_large_reps": True}
        points: Tensor = attacks.apgd(model, images, labels, loss_function="ce", **shared)
        logits = model(points)
        if (left := logits.argmax(1) == labels).any():
            points[left] = attacks.apgd_targeted(
                model, images[left], labels[left], num_targets=min(9, logits.shape[1] - 1), **shared
            )
        return points

    def row(name: str, distances: Any, seconds: float | None) -> list[Any]:
        distances = np.asarray(distances)
        beyond = [100 * np.mean(distances > k * radius * (1 + 1e-4)) for k in (1, 0.5, 2)]
        return [name, beyond[0], seconds, *beyond[1:], np.median(distances[distances > 0])]

    threat = pr.Threat(norm="l1", radius=radius)
    score = bench.unattacked(threat)
    curve, seconds = bench.timed(lambda: find_curve(bench.judge, bench.test, score))
    rows = [
        ["pgd-20", *bench.attacked("pgd", threat, steps=20)],
        ["apgd", *bench.attacked("apgd", threat)],
        row("adv-lib APGD", *bench.peer(both_losses))[:3],
        row("curve", curve.distances, seconds),
        ["ensemble", *bench.attacked("ensemble", threat)],
    ]
    minimal = {
        "FMN": bench.peer(functools.partial(attacks.fmn, norm=1, steps=steps, α_init=10)),
        "PDPGD": bench.peer(functools.partial(attacks.pdpgd, norm=1, num_steps=steps)),
    }
    rows += [row(f"adv-lib {name}-{steps}", *found) for name, found in minimal.items()]
    best = torch.stack([distances for distances, _ in minimal.values()]).amin(0)
    rows.append(row("each image's best of those two", best, None))
    headers = ["L1", f"% at {radius:g}", "s", "% at half", "% at twice", "Median distance"]
    print(f"\n{tabulate(rows, headers, tablefmt='github', floatfmt='.2f')}\n")
    leads = {"apgd": rows[1][1] - rows[2][1], "the curve": rows[3][1] - rows[-1][1]}
    return {
        f"{name} is {lead:+.2f} points from adv-lib (at most +1)": lead <= TOLERANCE + 1e-9
        for name, lead in leads.items()
    }


def main() -> int:
    """Return 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a finished run's folder")
    parser.add_argument("--data", type=Path, help="the folder that holds its dataset")
    parser.add_argument("--images", type=int, default=500, help="the last so many test images")
    parser.add_argument("--radius", type=float, help="for the cost, in place of the run's own")
    parser.add_argument("--l1-radius", type=float, help="compare with adv-lib at this radius")
    parser.add_argument("--peer-steps", type=int, default=500, help="of FMN and of PDPGD")
    parser.add_argument("--device", default="cpu")
    asked = parser.parse_args()
    if asked.images < 1:
        parser.error("--images must be at least 1")
    if asked.l1_radius and importlib.util.find_spec("adv_lib") is None:
        raise pr.InputError("--l1-radius needs adv-lib. Run `pip install --no-deps adv-lib`.")
    snapshot = pr.load_snapshot(asked.folder, "last", data=asked.data, device=asked.device)
    test = snapshot.splits.test
    source = SplitSource(test.take(np.arange(len(test))[-asked.images :]), snapshot.network.device)
    bench = Bench(Judge(snapshot.network, snapshot.streams), source)
    print(f"{asked.folder.name}, {len(source)} images")
    torch.manual_seed(0)  # adv-lib draws from the global generator
    targets = cost(
        bench, attrs.evolve(snapshot.threat, radius=asked.radius or snapshot.threat.radius)
    )
    if asked.l1_radius:
        with warnings.catch_warnings(action="ignore"):
            targets |= against_adv_lib(bench, asked.l1_radius, asked.peer_steps)
    for text, met in targets.items():
        print(f"- {'met' if met else 'MISSED'}: {text}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pr.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
