"""Compare `ensemble` with AutoAttack on the last weights of every run in a folder.

Each side's result is kept in the run's folder, and measured only if it is missing there. On one
thread the seconds are CPU time.
"""

import argparse
import fnmatch
import json
import sys
from pathlib import Path

import attrs
import numpy as np
import torch
from tabulate import tabulate

import pacrobust as pr
from benchmarks.ensemble import sides
from benchmarks.ensemble.sides import Side
from pacrobust.cli.flags import load_plugins
from pacrobust.results.loading import run_folders

HELD_OUT = "held-out"
SIDES = {"ours": sides.ours, "theirs": sides.theirs}
HEADERS = (
    *("Network", "Clean %", "Ours %", "AutoAttack %", "Difference", "Its Square broke"),
    *("Ours s", "AutoAttack s", "Forward", "Backward", "Warnings"),
)


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser("python -m benchmarks.ensemble", description=__doc__)
    parser.add_argument("runs", type=Path, help="the output folder of networks.toml")
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--only", default="*", metavar="GLOB", help="runs' folders")
    parser.add_argument("--side", choices=SIDES, help="measure only this one, and print no table")
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def measured(folder: Path, side: str, asked: argparse.Namespace) -> tuple[float, Side]:
    """Return a network's clean accuracy and one side's result."""
    file = folder / f"{side}-{asked.device}-{asked.images}-{asked.seed}.json"
    if not file.exists():
        snapshot = pr.load_snapshot(folder, weights="last", data=asked.data, device=asked.device)
        network, test = snapshot.network.eval().requires_grad_(False), snapshot.splits.test
        order = np.random.default_rng(0).permutation(len(test))[: asked.images]
        images = torch.tensor(test.read_images()[order], device=asked.device) / 255
        labels = torch.tensor(test.read_labels()[order], device=asked.device)
        clean = float((network(images).argmax(1) == labels).float().mean())
        found = SIDES[side](network, images, labels, snapshot.threat, asked.seed)
        file.write_text(json.dumps([clean, attrs.asdict(found)]), encoding="utf-8")
    clean, stored = json.loads(file.read_text(encoding="utf-8"))
    return clean, Side(**stored)


def judged(title: str, folders: list[Path], asked: argparse.Namespace) -> bool:
    """Print these networks' table and targets, and say whether all were met."""
    rows = []
    for folder in folders:
        (clean, ours), (_, theirs) = (measured(folder, side, asked) for side in SIDES)
        our_share, their_share = (100 * np.mean(side.robust) for side in (ours, theirs))
        rows.append(
            [
                *(folder.name, 100 * clean, our_share, their_share, our_share - their_share),
                *(theirs.broken_by.get("square", 0), ours.seconds, theirs.seconds),
                *(ours.forward, ours.backward, len(ours.warnings)),
            ]
        )
    column = dict(zip(HEADERS, zip(*rows, strict=True), strict=True))
    mean, most = np.mean(column["Difference"]), max(column["Difference"])
    speed, passes = sum(column["AutoAttack s"]) / sum(column["Ours s"]), max(column["Forward"])
    targets = {
        f"mean difference {mean:+.2f} points (at most 0)": mean <= 1e-9,
        f"largest difference {most:+.2f} points (under 0.5)": most < 0.5 - 1e-9,
        f"{speed:.1f} times as fast (at least 8)": speed >= 8,
        f"up to {passes:.0f} forward passes an image (at most 2,000)": passes <= 2000,
        f"{sum(column['Warnings'])} warnings (none)": not any(column["Warnings"]),
    }
    print(f"\n## {title}\n\n{tabulate(rows, HEADERS, tablefmt='github', floatfmt='.1f')}\n")
    for text, met in targets.items():
        print(f"- {'met' if met else 'MISSED'}: {text}")
    return all(targets.values())


def main() -> int:
    """Return 1 if a target is missed."""
    asked = parse_arguments()
    load_plugins([Path(__file__).with_name("small_cnn.py")])
    folders = [f for f in run_folders(asked.runs) if fnmatch.fnmatch(f.name, asked.only)]
    if asked.side:
        for folder in folders:
            measured(folder, asked.side, asked)
        return 0
    held_out = [folder for folder in folders if folder.name.startswith(HELD_OUT)]
    groups = {"Tuned on": [f for f in folders if f not in held_out], "Held out": held_out}
    met = [judged(title, group, asked) for title, group in groups.items() if group]
    return int(not all(met))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pr.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
