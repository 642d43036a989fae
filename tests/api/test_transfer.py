import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from typer.testing import CliRunner

import pacrobust as pr
from pacrobust.api.transfer import transfer
from pacrobust.cli.app import app
from pacrobust.runs import transfer_matrix
from tests.small import bench, contents

MORE = '[runs.plain]\nmethod = "standard"\nmodel = { name = "mlp", widths = [12] }\n'
BRIEF = {"probe__every": 0, "evaluate__pr__draws": 0, "evaluate__every": 3}
STEP = {"name": "pgd", "steps": 1, "step_size": 0.1, "start": "none"}
QUIET = {"attack": STEP, "device": "cpu", "progress": False}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    bench(root, more=MORE, **BRIEF)
    return root / "out"


@pytest.fixture
def out(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "out")


@pytest.fixture
def crafted(monkeypatch):
    calls, craft = [], transfer_matrix.craft
    monkeypatch.setattr(transfer_matrix, "craft", lambda *a: calls.append(craft(*a)))
    return calls


def row_of(results, name, weights="best"):
    (row,) = results[name, 0].evaluation[weights].transfer.values()
    return row


@pytest.mark.parametrize("scratch", [1, 1 << 30], ids=["a round for each source", "one round"])
def test_the_matrix_is_that_of_one_signed_gradient_step(out, crafted, monkeypatch, scratch):
    monkeypatch.setattr(transfer_matrix, "_SCRATCH_BYTES", scratch)
    results = transfer(out, **QUIET)
    assert len(crafted) == 2
    source, target = (pr.load_snapshot(out / f"{n}-seed0", device="cpu") for n in ("plain", "at"))
    (batch,) = source.batches("test")
    images = batch.images.clone().requires_grad_()
    F.cross_entropy(source.network(images), batch.labels).backward()
    points = (images + 0.1 * images.grad.sign()).clamp(0, 1)
    correct = torch.stack([target.network(x).argmax(1) == batch.labels for x in (images, points)])
    found = row_of(results, "at").by_source[row_of(results, "plain").fingerprint]
    assert np.array_equal(found, correct.all(0))
    assert found.mean() < correct[0].float().mean()
    assert list(row_of(results, "at").accuracies) == ["at, seed 0", "plain, seed 0"]


def test_nothing_is_done_twice_and_a_later_bench_keeps_the_matrix(out, crafted):
    transfer(out, **QUIET)
    before = contents(out / "at-seed0")
    transfer(out, **QUIET)
    assert (len(crafted), contents(out / "at-seed0")) == (2, before)
    results = bench(out.parent, more=MORE, evaluate__attacks=["fgsm"], **BRIEF)
    assert len(row_of(results, "at").accuracies) == 2


def test_runs_of_different_threats_need_one_named(out):
    other = '[runs.wide]\nmethod = "standard"\nthreat = { norm = "l2", radius = 0.5 }\n'
    bench(out.parent, more=MORE + other, **BRIEF)
    for given in ({}, {"radius": 0.2}):
        with pytest.raises(pr.InputError, match="a matrix needs one threat"):
            transfer(out, **QUIET, **given)
    row = row_of(transfer(out, norm="l2", weights="last", **QUIET), "at", "last")
    assert (row.norm, row.radius, len(row.accuracies)) == ("l2", 0.5, 3)


def test_bad_input_changes_nothing(out):
    before = contents(out / "at-seed0")
    for folder, options, words in (
        (out / "at-seed0", {}, "needs two finished runs"),
        (out, {"weights": "bets"}, "best"),
        (out, {"radius": 8}, "8/255"),
        (out, {"norm": "l2"}, "one threat"),
    ):
        with pytest.raises(pr.InputError, match=words):
            transfer(folder, **QUIET, **options)
    assert contents(out / "at-seed0") == before


def test_the_command_prints_the_matrix(out):
    result = CliRunner().invoke(app, ["transfer", str(out), "--attack", "fgsm", "--device", "cpu"])
    assert result.exit_code == 0, result.output
    accuracy = row_of(pr.load(out), "at").accuracies["plain, seed 0"].value
    assert "from plain" in result.stdout
    line = next(line for line in result.stdout.splitlines() if line.startswith("at "))
    assert line.split()[-1] == f"{100 * accuracy:.1f}"
