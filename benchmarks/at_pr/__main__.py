"""Train the suite beside this file, compare its runs in pairs, and show what each search picks."""

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from tabulate import tabulate
from torch import Tensor

import pacrobust as pr
from benchmarks.at_pr.paired import Mean
from pacrobust.core.source import SplitSource
from pacrobust.loading.request import Request
from pacrobust.loading.run import open_run
from pacrobust.loading.target import Target
from pacrobust.storage.folder import folder_name

HERE = Path(__file__).parent
RADIUS = 8 / 255
PR = {"radii": [0.08, 0.15], "draws": 10, "noise": {"boundary": "inside"}, "strict": True}
PAIRS = [("at-pr", "pgd-at"), ("at-pr-code", "pgd-at"), ("pgd-at-6", "pgd-at")]
PAIRS += [("at-pr", "pgd-at-6"), ("at-pr", "pgd-at-running")]


def main() -> None:
    """Print three tables."""
    parser = argparse.ArgumentParser("python -m benchmarks.at_pr", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder that holds CIFAR-10")
    parser.add_argument("--out", type=Path, default=Path("runs/at-pr"), metavar="DIR")
    parser.add_argument("--jobs", type=int, metavar="N", help="runs at once")
    asked = parser.parse_args()
    found = pr.bench(HERE / "suite.toml", plugins=HERE / "network.py", **vars(asked))
    runs: dict[str, list[Target]] = {}
    for name, seed in found:
        run = open_run(Request(asked.out / folder_name(name, seed), data=asked.data, device="cpu"))
        runs.setdefault(name, []).append(run)
    _compare({name: [_score(run) for run in seeds] for name, seeds in runs.items()})
    _picks(runs)


def _score(run: Target) -> pr.Score:
    test = run.snapshot.splits.test
    data = test.read_images(), test.read_labels()
    return pr.evaluate(
        run.snapshot.network, data, radius=RADIUS, pr=PR, seed=run.snapshot.streams.seed
    )


def _figures(scores: list[pr.Score], both: np.ndarray | None = None) -> dict[str, Mean]:
    clean = np.array([score.clean.correct for score in scores])
    figures = {"clean": Mean.of(clean), "PGD-20": Mean.of(np.array([s.robust for s in scores]))}
    for outcomes in zip(*(score.pr.values() for score in scores), strict=True):
        shares = np.array([each.survived / each.draws for each in outcomes])
        figures[f"PR at {outcomes[0].radius}"] = Mean.of(shares, clean)
    if both is not None:
        figures["the last, where both are right"] = Mean.of(shares, both)
    return figures | {"the last, on all images": Mean.of(shares)}


def _compare(scores: dict[str, list[pr.Score]]) -> None:
    means = [
        {"run": name} | {k: f"{100 * v.by_seed.mean():.2f}" for k, v in _figures(seeds).items()}
        for name, seeds in scores.items()
    ]
    differences = []
    for pair in PAIRS:
        both = np.all([[score.clean.correct for score in scores[name]] for name in pair], axis=0)
        ours, theirs = (_figures(scores[name], both) for name in pair)
        gaps = {key: ours[key] - theirs[key] for key in ours}
        cells = {
            key: f"{100 * gap.by_seed.mean():+.2f} ± {100 * gap.half_width:.2f}"
            for key, gap in gaps.items()
        }
        differences.append({"runs": " − ".join(pair)} | cells)
    (protocol,) = {each.protocol for each in scores["pgd-at"][0].pr.values()}
    print(f"In percent, with paired 95% intervals. PR by {protocol}.")
    for rows in (means, differences):
        print(f"\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}")


def _picks(runs: dict[str, list[Target]]) -> None:
    """Let each method attack its own last weights, beside PGD-10 under the same statistics."""
    rows = []
    for name, seeds in runs.items():
        cells = []
        for run in seeds:
            batches = SplitSource(run.snapshot.splits.train, torch.device("cpu")).in_order(128)
            cells += [_pick(run, batch) for batch in itertools.islice(batches, 4)]
        rows.append([name, *np.mean(cells, axis=0)])
    headers = ["run", "radius × 255", "at 8/255", "misclassified", "loss", "PGD-10's", "cosine"]
    print(f"\n{tabulate(rows, headers, 'github', floatfmt='.3f')}")


def _pick(run: Target, batch: pr.Batch) -> list[float]:
    method, network = run.config.method, run.snapshot.network
    plain = pr.registry.create("method", "pgd-at", statistics=method.statistics)
    generator = torch.Generator().manual_seed(int(batch.indices[0]) + run.snapshot.streams.seed)
    own = pr.Context(threat=pr.Threat(radius=run.config.threat.radius), generator=generator)
    full = pr.Context(threat=pr.Threat(radius=RADIUS), generator=generator)
    points: list[Tensor] = [
        each.perturb(network, batch, context).adversarial
        for each, context in ((method, own), (plain, full))
    ]
    with own.statistics(network, method.statistics), torch.no_grad():
        logits = [network(each) for each in points]
    shifts = [(each - batch.images).flatten(1) for each in points]
    radii = 255 * shifts[0].abs().amax(1)
    wrong = logits[0].argmax(1) != batch.labels
    cells = [radii, radii > 7.999, wrong, *map(batch.cross_entropy, logits)]
    return [float(each.float().mean()) for each in (*cells, F.cosine_similarity(*shifts))]


if __name__ == "__main__":
    main()
