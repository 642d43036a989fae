"""Measure the built-in suites' probes: their searches on a CPU, and their arithmetic on a GPU."""

import argparse
from pathlib import Path

import attrs
import torch
from tabulate import tabulate

from benchmarks.probe_cost import count, mini
from pacrobust.assembly.datasets import DatasetCache, data_folder
from pacrobust.assembly.pools import RunSetup
from pacrobust.assembly.resolving import resolved
from pacrobust.assembly.trainers import assemble
from pacrobust.config.settings import RunConfig
from pacrobust.config.suite import load_suite
from pacrobust.core.precision import resolve_precision
from pacrobust.training.trainer import Trainer

CPU = torch.device("cpu")


def main() -> None:
    """Run the part that the command line names."""
    parser = argparse.ArgumentParser("python -m benchmarks.probe_cost", description=__doc__)
    parser.add_argument("part", choices=["mini", "count"])
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder that holds CIFAR-10")
    asked = parser.parse_args()
    torch.set_num_threads(1)
    (_compare if asked.part == "mini" else _count)(DatasetCache(data_folder(asked.data)))


def _compare(datasets: DatasetCache) -> None:
    rows = []
    print("run", *attrs.fields_dict(mini.Row), sep="\t")
    for name, config in _runs("cifar10-mini", datasets).items():
        for row in mini.compare(_trainer(config, datasets), config):
            print(name, *(f"{cell:.4g}" for cell in attrs.astuple(row)), sep="\t", flush=True)
            rows.append(row)
    share = sum(row.seconds for row in rows) / sum(row.default_seconds for row in rows)
    print(f"The suite's searches take {share:.3f} of the defaults' time.")
    print(f"The worst λ is off by {max(row.error for row in rows):.3%},", end=" ")
    print(f"and in TF32 by {max(row.tf32_error for row in rows):.3%}.")


def _count(datasets: DatasetCache) -> None:
    small, full = _runs("cifar10-mini", datasets)["pgd-at"], _runs("cifar10-full", datasets)
    trainer = _trainer(small, datasets)
    while trainer.epoch < small.train.epochs:
        list(trainer.train_epoch())
    print(cost := count.search_cost(trainer, full["pgd-at"]), flush=True)
    for name in ("pgd-at", "pgd-at-wrn-34-10"):
        parts = count.minutes(full[name], cost.gradients)
        table = [*parts.items(), ("in all", sum(parts.values()))]
        print(f"\n{tabulate(table, [name, 'minutes'], floatfmt='.1f')}")


def _runs(suite: str, datasets: DatasetCache) -> dict[str, RunConfig]:
    return {run.name: run.config for run in load_suite(suite, data=datasets.root).runs}


def _trainer(config: RunConfig, datasets: DatasetCache) -> Trainer:
    splits = datasets.splits(config)
    config = resolved(config, splits, resolve_precision("auto", CPU))
    setup = RunSetup(config=config, splits=splits, datasets=datasets, device=CPU)
    return assemble(config, 0, splits, CPU, setup)


if __name__ == "__main__":
    main()
