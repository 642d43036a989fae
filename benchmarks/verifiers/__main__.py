"""Time `ibp` in forward passes, and compare `crown` with auto_LiRPA's CROWN, on one CPU thread.

First: pacrobust bench --suite benchmarks/verifiers/networks.toml --out RUNS
"""

import argparse
import fnmatch
import sys
from pathlib import Path
from typing import Any

import torch
from tabulate import tabulate

import pacrobust as pr
from benchmarks.verifiers import passes, sides
from pacrobust.results.loading import run_folders

MOST_PASSES = 3
SIZES = {"cnn7": (2, [1]), "cnn": (48, [1, 4, 16]), "mlp": (256, [4, 8, 32, 128])}
"""By a word in the run's name: the images, and the batch sizes of which the peer takes its best."""
TOLERANCE = 1e-4
"""Margins count as equal within this share of 1 + their size."""


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser("python -m benchmarks.verifiers", description=__doc__)
    parser.add_argument("runs", type=Path, help="the output folder of networks.toml")
    parser.add_argument("--peer", type=Path, metavar="PYTHON", help="one that has auto_LiRPA")
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--only", default="*", metavar="GLOB", help="runs' folders")
    parser.add_argument("--verifier", choices=["ibp", "crown"], help="measure only this one")
    asked = parser.parse_args()
    if asked.peer is None and asked.verifier != "ibp":
        parser.error("Give --peer, the Python of an environment with auto_LiRPA and safetensors.")
    return asked


def judge_ibp() -> bool:
    """Print what `ibp` costs on images of CIFAR-10's shape."""
    spec, rows = pr.Spec(channels=3, height=32, width=32, classes=10), []
    for name in passes.MODELS:
        forward, verify = passes.seconds(name, spec)
        rows.append(
            {"Model": name, "Forward s": forward, "ibp s": verify, "Passes": verify / forward}
        )
    most = max(row["Passes"] for row in rows)
    targets = {f"up to {most:.2f} forward passes (at most {MOST_PASSES})": most <= MOST_PASSES}
    return printed(f"ibp on {passes.BATCH} images", rows, targets)


def case_of(folder: Path, data: Path | None) -> sides.Case:
    """Return a run's last weights and its first test images."""
    count, batch_sizes = next(sizes for word, sizes in SIZES.items() if word in folder.name)
    snapshot = pr.load_snapshot(folder, weights="last", data=data, device="cpu")
    network, test = snapshot.network.eval().requires_grad_(False), snapshot.splits.test
    images = torch.tensor(test.read_images()[:count]) / 255
    labels = torch.tensor(test.read_labels()[:count])
    return sides.Case(network, images, labels, snapshot.threat.radius, batch_sizes)


def compared(name: str, case: sides.Case, theirs: sides.Side, steps: int) -> dict[str, Any]:
    """Return a row of the table. Both sides bound every margin, even a proved one."""
    ours = sides.ours(case, steps=steps, every=True)
    gain, tolerance = ours.margins - theirs.margins, TOLERANCE * (1 + theirs.margins.abs())
    tighter, looser = int((gain > tolerance).sum()), int((~(gain >= -tolerance)).sum())
    return {
        "Network": name,
        "Images": len(gain),
        "Ours s": ours.seconds,
        "Peer s": theirs.seconds,
        "Peer's batch": theirs.batch_size,
        "Tighter": tighter,
        "Equal": gain.numel() - tighter - looser,
        "Looser": looser,
        "Largest deficit": max(0.0, -float(gain.min())),
        "Ours verified": int((ours.margins > 0).all(1).sum()),
        "Peer verified": int((theirs.margins > 0).all(1).sum()),
    }


def judge_crown(asked: argparse.Namespace) -> bool:
    """Print the comparison for plain CROWN's slopes and for the default steps, which are judged."""
    default = pr.registry.create("verifier", "crown").steps
    rows: dict[int, list[dict[str, Any]]] = {0: [], default: []}
    for folder in run_folders(asked.runs):
        if fnmatch.fnmatch(folder.name, asked.only):
            case = case_of(folder, asked.data)
            theirs = sides.theirs(case, asked.peer)
            for steps, table in rows.items():
                table.append(compared(folder.name, case, theirs, steps))
                print(f"steps {steps}: {table[-1]}", file=sys.stderr)
    if not rows[default]:
        raise pr.InputError(f"No run in {asked.runs} matches {asked.only}. Train networks.toml.")
    printed("crown with steps = 0", rows[0], {})
    looser = sum(row["Looser"] for row in rows[default])
    speed = min(row["Peer s"] / row["Ours s"] for row in rows[default])
    targets = {
        f"{looser} looser margins (none)": not looser,
        f"at least {speed:.2f} times as fast (1)": speed >= 1,
    }
    return printed(f"crown with steps = {default}, its default", rows[default], targets)


def printed(title: str, rows: list[dict[str, Any]], targets: dict[str, bool]) -> bool:
    """Print a table and its targets, and say whether all were met."""
    print(f"\n## {title}\n\n{tabulate(rows, 'keys', tablefmt='github', floatfmt='.3g')}\n")
    for text, met in targets.items():
        print(f"- {'met' if met else 'MISSED'}: {text}", flush=True)
    return all(targets.values())


def main() -> int:
    """Return 1 if a target is missed."""
    asked = parse_arguments()
    torch.set_num_threads(1)
    met = [asked.verifier == "crown" or judge_ibp(), asked.verifier == "ibp" or judge_crown(asked)]
    return int(not all(met))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pr.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
