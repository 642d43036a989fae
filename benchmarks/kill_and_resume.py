"""Kill a small suite at random moments, and check that nothing is lost or changed.

    python benchmarks/kill_and_resume.py --kills 100

Each attempt is a fork of this process, which has torch loaded, and gets SIGKILL after a random
delay. After each kill, every file must open, no run may pass for running, and at most the epoch
under way may be lost. Each time the suite gets through, its results and weights must equal an
uninterrupted run's bit for bit, timings aside; it then starts again in a new folder.
"""

import argparse
import collections
import io
import multiprocessing
import random
import signal
import tempfile
from pathlib import Path

import h5py
import numpy as np
import safetensors.torch
import torch

import pacrobust as pr
from pacrobust.results.jobs import activities
from pacrobust.results.store import read_run
from pacrobust.storage.folder import RunFolder
from pacrobust.training.trainer import Trainer

EPOCHS = 3
SUITE = f"""
[defaults]
dataset = {{ name = "digits", train_size = 16, test_size = 12 }}
model = {{ name = "preact-resnet", widths = [8], depths = [1] }}
threat = {{ radius = 0.1 }}

[defaults.probe]
every = 3
top = 1
batches = 1
noise_batches = 2
estimator = {{ name = "power", iterations = 3 }}
around_drops = 0
after_drops = [1]

[defaults.train]
epochs = {EPOCHS}
batch_size = 8
drops = [2]
augment = ["crop"]
keep = [1]
precision = "float32"

[defaults.evaluate]
validation = 10
attack = {{ steps = 1 }}
attacks = [{{ name = "pgd", steps = 3 }}, "fgsm"]
pr = {{ radii = [0.2], draws = 2 }}

[runs.at]
method = {{ name = "pgd-at", attack = {{ steps = 2 }} }}
train = {{ ema = 0.5 }}

[runs.awp]
method = {{ name = "awp", base = {{ attack = {{ steps = 2 }} }} }}
probe = {{ every = 0 }}
"""


def require(holds: object, fault: str) -> None:
    """Stop at the first fault."""
    if not holds:
        raise AssertionError(fault)


def bench(suite: Path, out: Path) -> pr.Results:
    """Run or resume the suite."""
    return pr.bench(suite, out=out, device="cpu", progress=False)


def attempt(suite: Path, out: Path, delay: float | None) -> tuple[bool, int]:
    """Run the suite in a child, and return whether it was killed and how many epochs it began."""
    fork = multiprocessing.get_context("fork")
    begun, train_epoch = fork.RawValue("i", 0), Trainer.train_epoch

    def counting(trainer: Trainer) -> object:
        begun.value += 1
        return train_epoch(trainer)

    def work() -> None:
        Trainer.train_epoch = counting
        bench(suite, out)

    child = fork.Process(target=work)
    child.start()
    child.join(delay)
    child.kill()
    child.join()
    require(child.exitcode in (0, -signal.SIGKILL), f"An attempt exited with {child.exitcode}.")
    return child.exitcode != 0, begun.value


def open_everything(out: Path) -> int:
    """Open every file with its own library, and return how many epochs a resume would keep."""
    for path in out.glob("*/[!.]*"):
        if path.suffix == ".h5":
            contents(path)
            shown = activities([path.parent])[path.parent].status or read_run(path.parent).status
            require(shown != "running", f"{path} passes for running.")
        elif path.suffix == ".pt":
            torch.load(path, weights_only=True)
        else:
            safetensors.torch.load_file(path)
    states = [RunFolder(folder).load() for folder in out.glob("*")]
    return sum(state.run.epochs.rows for state in states if state)


def contents(path: Path) -> dict[str, object]:
    """Read every dataset and attribute of a results file except the timings."""
    found: dict[str, object] = {}

    def note(name: str, node: h5py.HLObject) -> None:
        found.update({f"{name}@{k}": np.asarray(v).tolist() for k, v in node.attrs.items()})
        if isinstance(node, h5py.Dataset):
            values = np.asarray(node[()])
            found[name] = values.tolist() if values.dtype == object else values.tobytes()

    with h5py.File(io.BytesIO(path.read_bytes())) as file:
        note("", file)
        file.visititems(note)
    return {name: repr(value) for name, value in found.items() if "seconds" not in name}


def compare(out: Path, reference: Path) -> None:
    """Require the same files, with the same numbers in them."""
    names = [{path.relative_to(each) for path in each.rglob("*")} for each in (out, reference)]
    require(names[0] == names[1], f"Files are missing or left over: {names[0] ^ names[1]}")
    for name in names[0]:
        if name.suffix == ".h5":
            differing = set(contents(out / name).items()) ^ set(contents(reference / name).items())
            require(not differing, f"{name} differs in {sorted({key for key, _ in differing})}.")
        elif name.suffix == ".safetensors":
            same = (out / name).read_bytes() == (reference / name).read_bytes()
            require(same, f"{name} differs.")


def moment(out: Path) -> str:
    """Say what a kill has interrupted."""
    if any(out.glob("*/.*.tmp")):
        return "kills while a file was being written"
    runs = [read_run(path.parent) for path in out.glob("*/results.h5")]
    for run in runs:
        if run.status == "running" and run.epochs.rows == EPOCHS:
            return "kills during the final attacks"
    if any(run.status == "running" for run in runs):
        return "kills during training, scoring or a probe"
    return "kills before or between runs"


def kill_and_resume(root: Path, kills: int, seed: int = 0) -> collections.Counter[str]:
    """Go on until so many kills have landed and the last suite is through; return the counts."""
    suite, reference = root / "suite.toml", root / "reference"
    suite.write_text(SUITE)
    # The first run loads all that the children would otherwise import.
    runs = list(bench(suite, reference).values())
    whole = [(run.status, run.notes) for run in runs] == [("finished", [])] * 2
    require(whole and runs[0].probes.rows == 3, "The uninterrupted suite is not whole.")
    longest = 1.0
    counts, delays = collections.Counter[str](), random.Random(seed)
    while counts["kills"] < kills:
        out, kept, killed = root / f"round-{counts['suites compared']}", 0, True
        while killed:
            delay = delays.uniform(0, longest) if counts["kills"] < kills else None
            killed, begun = attempt(suite, out, delay)
            before, kept = kept, open_everything(out)
            # The delays follow the machine's pace, so that kills land all over the suite.
            longest *= 1.1 if killed and kept == before else 0.9
            lost = before + begun - kept
            require(0 <= lost <= min(begun, killed), f"A kill lost {lost} epochs.")
            counts.update(["kills", moment(out)] if killed else [])
            counts["epochs lost"] += lost
        compare(out, reference)
        counts["suites compared"] += 1
    return counts


def main() -> None:
    """Print the counts, or stop at the first fault."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    with tempfile.TemporaryDirectory() as root:
        counts = kill_and_resume(Path(root).resolve(), options.kills, options.seed)
    for name, count in sorted(counts.items()):
        print(f"{count:5d} {name}")
    print("Every file opened after every kill, and every suite equals the uninterrupted one.")


if __name__ == "__main__":
    main()
