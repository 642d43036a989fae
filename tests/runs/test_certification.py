import json

import attrs
import h5py
import pytest

import pacrobust as pr
from pacrobust.core.progress import Progress
from pacrobust.results import store
from pacrobust.runs import certification
from pacrobust.storage import checkpoint
from pacrobust.training.trainer import Trainer
from tests.small import bench, without_timings

TABLE = {"loss": "pr", "epochs": 3, "batch_size": 25, "draws": 250}
SHORT = {"train__epochs": 2, "probe__every": 0}


def test_a_certificate_is_added_without_retraining_and_survives_a_rebuild(tmp_path, monkeypatch):
    before = bench(tmp_path, **SHORT)["at", 0]
    assert not before.certificates
    assert "certify" not in before.config
    monkeypatch.delattr(Trainer, "train_epoch")
    table = TABLE | {"prior": "given", "weights": "best"}
    after = bench(tmp_path, certify=table, **SHORT)["at", 0]
    assert without_timings(after.evaluation) == without_timings(before.evaluation)
    path = tmp_path / "out" / "at-seed0" / "results.h5"
    path.unlink()
    monkeypatch.delattr(certification, "issue")
    assert bench(tmp_path, certify=table, **SHORT)["at", 0].status == "finished"
    assert bench(tmp_path, **SHORT)["at", 0].certificates.keys() == after.certificates.keys()
    with h5py.File(path) as file:
        ((name, stored),) = ((key, dict(g.attrs)) for key, g in file["certificates"].items())
    assert (stored["loss"], stored["prior"], stored["confidence"]) == ("pr", "trained", 0.95)
    assert stored["examples"] == 1200 - 40 - 100
    inputs = ("examples", "draws", "delta", "sampling_delta", "priors")
    bound = pr.theory.maurer_bound(
        stored["sampled_risk"], stored["kl"], **{key: stored[key] for key in inputs}
    )
    assert stored["bound"] == bound.risk
    assert json.loads(stored["settings"])["method"]["name"] == "pgd-at"
    assert (path.parent / f"certificate-{name}.safetensors").exists()


def test_alone_trains_no_network_until_it_is_taken_off(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(Trainer, "train_epoch")
        alone = bench(tmp_path, certify=TABLE | {"alone": True}, **SHORT)["at", 0]
    assert (alone.status, alone.epochs.rows, len(alone.certificates)) == ("finished", 0, 1)
    both = bench(tmp_path, certify=TABLE, **SHORT)["at", 0]
    assert (both.status, both.epochs.rows) == ("finished", 2)
    assert without_timings(both.certificates) == without_timings(alone.certificates)


def test_an_interrupted_certificate_goes_on_to_the_same_figures(tmp_path, monkeypatch):
    table = TABLE | {"prior": "trained", "alone": True}
    whole = bench(tmp_path, "whole", certify=table, **SHORT)["at", 0]
    ticks = []

    def tick(_):
        ticks.append(None)
        if len(ticks) in (3, 8, 150):  # in the prior, in the posterior, and among the draws
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "COMMIT_SECONDS", -1)
    monkeypatch.setattr(Progress, "tick", tick)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            bench(tmp_path, certify=table, **SHORT)
        assert not pr.load(tmp_path / "out")["at", 0].certificates
    resumed = bench(tmp_path, certify=table, **SHORT)["at", 0]
    assert without_timings(resumed.certificates) == without_timings(whole.certificates)
    assert len(ticks) < 150 + 150 + 50 + 5


@attrs.frozen(kw_only=True)
class NotANumber(pr.Method):
    def loss(self, model, batch):
        return batch.cross_entropy(model(batch.images)) * float("nan")


def test_a_diverged_certificate_fails_the_call_but_not_the_stored_run(tmp_path, capsys):
    pr.registry.register("method", "not-a-number", NotANumber)
    run = bench(tmp_path, certify=TABLE | {"method": "not-a-number"}, **SHORT)["at", 0]
    assert (run.status, run.certificates) == ("failed", {})
    assert pr.load(tmp_path / "out")["at", 0].status == "finished"
    assert "There is no certificate" in capsys.readouterr().err
    assert not list((tmp_path / "out").rglob("certificate-*"))


def test_a_table_without_its_loss_is_a_mistake(tmp_path):
    with pytest.raises(pr.InputError, match="certify needs its loss"):
        bench(tmp_path, certify={"prior": "trained"})


def test_a_store_without_the_group_opens(tmp_path, monkeypatch):
    def leave_out(group, _):
        del group.file["certificates"]

    monkeypatch.setattr(store, "write_certificates", leave_out)
    store.write_run(tmp_path, pr.Run(name="old", seed=0, config={}, provenance={}))
    with h5py.File(tmp_path / "results.h5") as file:
        assert "certificates" not in file
    assert store.read_run(tmp_path).certificates == {}
