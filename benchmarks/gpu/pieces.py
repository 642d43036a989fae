"""What to run on a GPU, the most important first."""

import json
import math
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

import pacrobust as pr
from benchmarks.gpu.schedule import Piece
from pacrobust.config.suite import load_suite
from pacrobust.storage.folder import folder_name

_TESTS = ("gpu", "cuda", "curvature")
_TIMINGS = (
    "train-epoch",
    "train-epoch-autotune",
    "probe-full",
    "probe-full-exact",
    "probe-wrn-memory",
    "train-step",
    "evaluate-pgd",
    "evaluate-apgd",
    "probe-product",
)
_RECIPE = "cifar10-full"


def pieces(out: Path, data: Path, device: str) -> list[Piece]:
    """Return the tests, the timings, and then each run of the recipe."""
    common = ["--data", str(data), "--device", device]
    runs = [run.name for run in load_suite(_RECIPE, data=data).runs if not run.optional]
    return [
        *(_tests(folder, out) for folder in _TESTS),
        _run("cifar10-mini", "pgd-at", out, common),  # the timings use its network
        *(_timing(case, out, common) for case in _TIMINGS),
        *(_run(_RECIPE, name, out, common) for name in runs),
    ]


def _tests(folder: str, out: Path) -> Piece:
    report = out / f"tests-{folder}.xml"

    def read() -> dict[str, Any] | None:
        if not report.exists():
            return None
        cases = list(ElementTree.parse(report).iter("testcase"))
        report.unlink()
        faults = {
            f"{case.get('classname')}.{case.get('name')}": each.get("message")
            for case in cases
            for each in (*case.iter("failure"), *case.iter("error"))
        }
        skipped = sum(case.find("skipped") is not None for case in cases)
        return {"passed": len(cases) - len(faults) - skipped, "skipped": skipped, "failed": faults}

    command = [sys.executable, "-m", "pytest", f"tests/{folder}", "-m", "gpu"]
    return Piece(f"tests-{folder}", [*command, f"--junitxml={report}"], read)


def _timing(case: str, out: Path, common: list[str]) -> Piece:
    file, trained = out / f"{case}.json", out / "cifar10-mini" / folder_name("pgd-at", 0)

    def read() -> Any:
        if not file.exists():
            return None
        found = json.loads(file.read_text(encoding="utf-8"))[case]
        file.unlink()
        return found

    command = [sys.executable, "-m", "benchmarks.speed", "--only", case, *common]
    return Piece(case, [*command, "--run", trained, "--json", file], read)


def _run(suite: str, name: str, out: Path, common: list[str]) -> Piece:
    command = [sys.executable, "-m", "pacrobust", "bench", "--suite", suite, "--only", name]
    folder = out / suite / folder_name(name, 0)
    command += [*common, "--out", str(folder.parent)]
    return Piece(f"{suite}-{name}", command, lambda: _progress(folder), resumes=True)


def _progress(folder: Path) -> dict[str, Any] | None:
    if not (folder / "results.h5").exists():
        return None
    (run,) = pr.load(folder).values()
    epochs = ("seconds", "evaluation_seconds", "test_clean_accuracy", "test_robust_accuracy")
    probes = ("step", "seconds", "products", "converged", "eigenvalues")
    return {
        "epochs": {key: _plain(run.epochs[key]) for key in epochs if key in run.epochs},
        "probes": {key: _plain(run.probes[key]) for key in probes if key in run.probes},
        "final": {name: str(score).splitlines() for name, score in run.evaluation.items()},
        "notes": [note.text for note in run.notes],
        # A long final attack shows its progress only here.
        "committed": max((file.stat().st_mtime for file in folder.glob("checkpoint.pt")), default=0)
        if run.epochs.rows == run.config["train"]["epochs"]
        else None,
    }


def _plain(values: Any) -> Any:
    if np.ndim(values):
        return [_plain(each) for each in values]
    return values.item() if math.isfinite(values) else None
