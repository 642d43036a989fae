"""Whole suites at two sizes, a factor of ten apart."""

import functools
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

import pacrobust as pr
from benchmarks.speed.harness import Bench, Contender, Contest, Measurements, Verdict, case

MOST_TIME = 11
NOISE_BYTES = 32 << 20  # by which the allocator's peak varies between equal calls
IMAGES, SHAPE = 1024, (32, 32, 3)
SMALL, LARGE = "once", "ten times"


@case("scale-images", device="cpu", alone=True)
def images(bench: Bench) -> Contest:
    """Ten times the training and the test images, for one epoch and the final scores."""
    folder = tempfile.TemporaryDirectory()
    for factor in (1, 10):
        _write_noise(Path(folder.name, f"{factor}.npz"), factor * IMAGES)

    def suite(factor: int) -> pr.Results:
        settings = {
            "dataset": {"name": "arrays", "path": f"{folder.name}/{factor}.npz"},
            "method.attack.steps": 1,
            "train.epochs": 1,
            "probe.every": 0,
            "evaluate.attack": "fgsm",
            "evaluate.attacks": ["fgsm"],
            "evaluate.pr.draws": 0,
            "evaluate.validation": 50,
            "evaluate.train_size": 50,
        }
        return _bench(bench, "cifar10-mini", settings)

    title = f"The `cifar10-mini` network for one epoch on {IMAGES} training and test images each."
    return _contest(title, suite, added=9 * 2 * IMAGES * int(np.prod(SHAPE)))


@case("scale-epochs", device="cpu")
def epochs(bench: Bench) -> Contest:
    """Ten times the epochs, each scored and committed, and every fifth probed."""
    settings = {"train.drops": [], "probe.every": 5, "evaluate.pr.draws": 0}
    return _contest(
        "`quickstart`'s `pgd-at` for 10 epochs.",
        lambda factor: _bench(bench, "quickstart", settings | {"train.epochs": 10 * factor}),
    )


@case("scale-runs", device="cpu")
def runs(bench: Bench) -> Contest:
    """Ten times the seeds."""
    settings = {"train.epochs": 2, "evaluate.pr.draws": 0}
    return _contest(
        "`quickstart`'s `pgd-at` for 2 epochs, with one seed.",
        lambda factor: _bench(bench, "quickstart", settings, seeds=factor),
    )


def _contest(title: str, suite: Callable[[int], pr.Results], added: int = 0) -> Contest:
    def time(found: Measurements) -> Verdict:
        ratio = found[LARGE].median / found[SMALL].median
        return Verdict("time", f"at most {MOST_TIME}×", f"{ratio:.1f}×", ratio <= MOST_TIME)

    def memory(found: Measurements) -> Verdict:
        target = f"the data's {added / 2**20:.0f} MiB, ± {NOISE_BYTES >> 20}"
        small, large = found[SMALL].peak_bytes, found[LARGE].peak_bytes
        if small is None or large is None:
            return Verdict("growth of memory", target, "not measured here", False)
        growth = large - small
        met = growth <= added + NOISE_BYTES
        return Verdict("growth of memory", target, f"{growth / 2**20:+.0f} MiB", met)

    once = functools.partial(suite, 1)
    return Contest(
        title=title,
        contenders=[Contender(SMALL, once, once), Contender(LARGE, lambda: suite(10))],
        accuracy=lambda results: f"{len(results)} finished",
        targets=[time, memory],
    )


def _bench(bench: Bench, suite: str, settings: Mapping[str, object], seeds: int = 1) -> pr.Results:
    with tempfile.TemporaryDirectory() as out:
        results = pr.bench(
            suite,
            out=out,
            overrides=settings,
            only="pgd-at",
            seeds=list(range(seeds)),
            device=bench.device,
            progress=False,
        )
    if any(results["pgd-at", seed].status != "finished" for seed in range(seeds)):
        raise RuntimeError(f"A run of {suite} did not finish.")
    return results


def _write_noise(path: Path, count: int) -> None:
    generator = np.random.default_rng(0)
    arrays = {}
    for split in ("train", "test"):
        arrays[f"x_{split}"] = generator.integers(256, size=(count, *SHAPE), dtype=np.uint8)
        arrays[f"y_{split}"] = np.arange(count) % 10
    np.savez(path, **arrays)
