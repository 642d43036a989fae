import subprocess
import sys

import pytest
import torch

import pacrobust as pr
from tests.measuring.samples import register
from tests.small import bench


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    register()
    folder = tmp_path_factory.mktemp("runs")
    found = bench(folder, measure=["size"], probe__every=0, train__lr=1.0, train__drops=[])
    return folder / "out/at-seed0", found["at", 0]


@pytest.mark.parametrize("weights", ["best", "last"])
def test_the_network_and_its_data_give_the_runs_own_verdicts(stored, weights):
    snapshot, score = pr.load_snapshot(stored[0], weights), stored[1].evaluation[weights]
    (batch,) = snapshot.batches("test")
    correct = snapshot.network(batch.images).argmax(1) == batch.labels
    assert correct.tolist() == score.clean.correct.tolist()
    assert (snapshot.epoch, len(snapshot.rates)) == (score.epoch, 4 * (score.epoch + 1))
    assert (
        pr.evaluate(snapshot.network, snapshot.splits.test, radius=0).clean_accuracy
        == score.clean_accuracy
    )


def test_the_network_is_an_ordinary_module_that_trains(stored):
    with torch.inference_mode():
        network = pr.load_snapshot(stored[0]).network
    assert not network.training
    network.train()(torch.rand(2, 1, 8, 8)).sum().backward()
    assert all(weight.grad.any() for weight in network.parameters())


def test_measurements_share_one_attack(stored, monkeypatch):
    snapshot, calls = pr.load_snapshot(stored[0]), []
    pgd = type(pr.registry.create("attack", "pgd"))
    perturb = pgd.perturb
    monkeypatch.setattr(pgd, "perturb", lambda *a, **k: calls.append(1) or perturb(*a, **k))
    first, second = (next(snapshot.private_copy(label).attacked()) for label in "ab")
    assert len(calls) == 1
    assert torch.equal(first.adversarial, second.adversarial)
    assert (first.adversarial - first.images).abs().max() == pytest.approx(0.1)


def test_a_run_opens_without_its_measurements_plugins(stored):
    script = "import sys, pacrobust as pr; print(pr.load_snapshot(sys.argv[1], 'last').epoch)"
    done = subprocess.run([sys.executable, "-c", script, stored[0]], capture_output=True, text=True)
    assert done.stdout == "3\n", done.stderr


@pytest.mark.parametrize(
    ("path", "weights", "message"),
    [
        ("", "epoch-1", "train.keep"),
        ("..", "best", "Name one of"),
        ("best.safetensors", "best", "is a file"),
        ("nowhere", "best", "There is no"),
    ],
)
def test_mistakes_are_explained(stored, path, weights, message):
    with pytest.raises(pr.InputError, match=message):
        pr.load_snapshot(stored[0] / path, weights)
