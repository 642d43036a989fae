"""The GPU check's bookkeeping, on commands that need no GPU."""

import importlib
import json
import sys
from pathlib import Path

import pytest
import torch

from benchmarks.gpu import schedule
from benchmarks.gpu.pieces import pieces
from benchmarks.gpu.schedule import Piece, Results, work_through
from benchmarks.speed.cases import select
from tests.small import bench


@pytest.fixture
def run(tmp_path):
    """Work through pieces as a new command would, and return the file's statuses."""

    def run(wanted, seconds=600):
        work_through(wanted, Results(tmp_path / "results.json"), seconds, "here")
        stored = json.loads((tmp_path / "results.json").read_text())["pieces"]
        return {name: entry["status"] for name, entry in stored.items()}

    return run


def test_a_failure_stops_nothing_and_only_it_is_tried_again(tmp_path, run):
    def piece(name, end):
        file = tmp_path / name
        code = f"print('said'); open({str(file)!r}, 'a').write('x'); exit({end})"
        return Piece(name, [sys.executable, "-c", code], file.read_text)

    wanted = [piece("first", 1), piece("second", 0)]
    assert run(wanted) == run(wanted) == {"first": "failed", "second": "done"}
    stored = Results(tmp_path / "results.json").pieces
    assert [entry["found"] for entry in stored.values()] == ["xx", "x"]
    assert stored["first"]["log"][-1] == "said"


def test_time_is_shared_out_in_slices_and_work_without_progress_is_given_up(run, monkeypatch):
    clock, limits, epochs = [0.0], [], iter([1, 2, 3, 3])

    def never_ends(_command, _log, limit):
        clock[0] += limit
        limits.append(limit / 60)

    monkeypatch.setattr(schedule, "_run", never_ends)
    monkeypatch.setattr(schedule.time, "monotonic", lambda: clock[0])
    wanted = [Piece("slow", [], lambda: None), Piece("recipe", [], epochs.__next__, resumes=True)]
    assert run(wanted, 20 * 60) == {"slow": "too long", "recipe": "stopped"}
    assert run(wanted, 60 * 60) == {"slow": "too long", "recipe": "too long"}
    assert limits == [8, 8, 4, 8, 8]


def test_a_command_is_ended_even_if_it_ignores_the_request(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "GRACE", 0.4)
    assert schedule._run(["sh", "-c", "trap '' TERM; sleep 600"], tmp_path / "log", 0.6) is None


def test_the_pieces_name_tests_cases_and_runs_that_exist(tmp_path):
    wanted = pieces(tmp_path, tmp_path, "cuda")
    kinds = [piece.command[2] for piece in wanted]
    assert kinds[:5] == ["pytest"] * 3 + ["pacrobust", "benchmarks.speed"]
    assert wanted[kinds.index("pacrobust", 4)].name == "cifar10-full-pgd-at"
    root = Path(importlib.import_module("benchmarks.gpu").__file__).parents[2]
    assert all((root / piece.command[3]).is_dir() for piece in wanted[:3])
    timed = [piece.name for piece in wanted if piece.command[2] == "benchmarks.speed"]
    assert len(select(timed, torch.device("cuda"))) == len(timed)


def test_a_runs_progress_is_strict_json(tmp_path):
    (piece,) = (p for p in pieces(tmp_path, tmp_path, "cuda") if p.name == "cifar10-full-awp")
    assert piece.read() is None
    run = bench(tmp_path, "cifar10-full", evaluate__every=2)["at", 0]
    (tmp_path / "cifar10-full/at-seed0").rename(tmp_path / "cifar10-full/awp-seed0")
    found = json.loads(json.dumps(piece.read(), allow_nan=False))
    assert found["epochs"]["test_robust_accuracy"][:2] == [
        None,
        run.epochs["test_robust_accuracy"][1],
    ]
    assert found["probes"]["eigenvalues"] == run.probes["eigenvalues"].tolist()
