"""Test and time pacrobust on a CUDA device, then train as much of cifar10-full as fits.

The same command goes on where it stopped, and tries again what failed.
"""

import argparse
import signal
import sys
from pathlib import Path

import torch

import pacrobust as pr
from benchmarks.gpu.pieces import pieces
from benchmarks.gpu.schedule import Results, work_through
from pacrobust.assembly.datasets import data_folder


def main() -> int:
    """Return 1 if a piece has failed or is too long."""
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--minutes", type=float, required=True, metavar="N", help="stop by then")
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder that holds CIFAR-10")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"), metavar="DIR")
    asked = parser.parse_args()
    if not asked.minutes >= 1:
        parser.error("--minutes must be at least 1")
    if not torch.cuda.is_available():
        parser.error("torch finds no CUDA device. Check the driver and CUDA_VISIBLE_DEVICES.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    out, data = asked.out.resolve(), data_folder(asked.data).resolve()
    out.mkdir(parents=True, exist_ok=True)
    results, wanted = Results(out / "results.json"), pieces(out, data, "cuda")
    where = f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    work_through(wanted, results, 60 * asked.minutes, where)
    statuses = [results.pieces.get(piece.name, {}).get("status") for piece in wanted]
    print(f"{statuses.count('done')} of {len(wanted)} pieces are done. See {results.path}.")
    return int("failed" in statuses or "too long" in statuses)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pr.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
