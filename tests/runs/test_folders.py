import errno

import attrs
import filelock
import numpy as np
import pytest
import torch

import pacrobust as pr
from pacrobust.config.settings import RunConfig
from pacrobust.measuring import probes, schedule
from pacrobust.storage import checkpoint
from pacrobust.storage.folder import folder_name
from pacrobust.storage.lock import locked
from pacrobust.training.trainer import Trainer
from tests.report.synthetic import tables
from tests.small import bench, same_weights, without_timings


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name[0] != "."}


@pytest.fixture
def finished(tmp_path, stop_at):
    """A finished run's results. Any further step of training fails."""
    run = bench(tmp_path)["at", 0]
    stop_at(Trainer, "take_step", 1, AssertionError("it trained again"))
    return run


def test_a_finished_run_is_skipped(tmp_path, finished):
    before = contents(tmp_path / "out/at-seed0")[checkpoint.FILE_NAME]
    assert without_timings(bench(tmp_path)["at", 0]) == without_timings(finished)
    assert contents(tmp_path / "out/at-seed0")[checkpoint.FILE_NAME] == before


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"train__lr": 0.2}, "train.lr: 0.1 there, 0.2 now"),
        ({"method__attack__step_size": 0.5}, "method.attack.step_size: unset there, 0.5 now"),
        ({"evaluate__validation": 41}, "evaluate.validation: 40 there, 41 now"),
        ({"train__precision": "bfloat16"}, 'train.precision: "float32" there'),
    ],
)
def test_other_training_settings_are_refused_with_the_keys(tmp_path, finished, change, shown):
    before = contents(tmp_path / "out/at-seed0")
    with pytest.raises(pr.InputError) as caught:
        bench(tmp_path, **change)
    assert shown in str(caught.value)
    assert contents(tmp_path / "out/at-seed0") == before


def test_spelling_out_a_default_is_no_change(tmp_path, finished):
    again = bench(tmp_path, train__momentum="9/10", train__augment=[])
    assert again["at", 0].status == "finished"


def test_auto_precision_keeps_what_it_first_resolved_to(tmp_path, finished, monkeypatch):
    monkeypatch.setattr("pacrobust.core.precision.has_bfloat16", lambda _: True)
    assert bench(tmp_path, train__precision="auto")["at", 0].provenance["precision"] == "float32"


def test_new_attacks_and_probe_settings_are_added_to_a_finished_run(tmp_path, finished):
    run = bench(tmp_path, evaluate__attacks=["fgsm"], evaluate__pr__draws=5, probe__top=3)["at", 0]
    assert run.status == "finished"
    for score in run.evaluation.values():
        assert list(score.attacks) == ["pgd-3", "fgsm"]
        assert [outcome.draws for outcome in score.pr.values()] == [4, 5]
    assert run.probes["step"].tolist() == [8, 9, 16, 16]
    assert [run.probes.settings[i]["top"] for i in run.probes["settings"]] == [2, 2, 2, 3]


def test_the_other_files_are_rebuilt_from_the_checkpoint(tmp_path, finished):
    folder = tmp_path / "out/at-seed0"
    best = (folder / "best.safetensors").read_bytes()
    (folder / "results.h5").write_bytes(b"junk")
    (folder / "best.safetensors").unlink()
    assert without_timings(bench(tmp_path)["at", 0]) == without_timings(finished)
    assert (folder / "best.safetensors").read_bytes() == best


def test_results_whose_checkpoints_were_deleted_are_never_overwritten(tmp_path, finished):
    for path in (tmp_path / "out/at-seed0").glob("*.pt"):
        path.unlink()
    assert bench(tmp_path)["at", 0].status == "finished"
    again = bench(tmp_path, evaluate__attacks=["fgsm"])["at", 0]
    assert without_timings(again) == without_timings(finished)


def test_a_checkpoint_opens_with_torch_alone(tmp_path, finished):
    saved = torch.load(tmp_path / "out/at-seed0" / checkpoint.FILE_NAME, weights_only=True)
    assert (saved["format"], saved["trainer"]["epoch"]) == (1, 4)


@pytest.mark.parametrize(
    ("best_by", "column", "sign"),
    [("robust-accuracy", "val_robust_accuracy", 1), ("robust-loss", "val_robust_loss", -1)],
)
def test_best_is_chosen_on_validation_images(tmp_path, best_by, column, sign):
    settings = {"train__keep": [0, 1, 2, 3], "train__lr": 1.0, "train__drops": []}
    run = bench(tmp_path, evaluate__best_by=best_by, **settings)["at", 0]
    epoch = int(np.argmax(sign * run.epochs[column]))
    assert run.evaluation["best"].epoch == epoch
    best, kept = (
        pr.load_snapshot(tmp_path / "out/at-seed0", weights=w) for w in ("best", f"epoch-{epoch}")
    )
    assert all(map(torch.equal, best.network.parameters(), kept.network.parameters()))
    assert run.evaluation["best"].clean_accuracy == run.epochs["test_clean_accuracy"][epoch]


def test_without_validation_images_there_is_no_best(tmp_path):
    assert list(bench(tmp_path, evaluate__validation=0)["at", 0].evaluation) == ["last"]


def test_methods_under_one_seed_share_initialisation_and_order(tmp_path):
    bench(tmp_path, more='[runs.plain]\nmethod = "standard"', threat__radius=0, probe__every=0)
    assert same_weights(tmp_path / "out/at-seed0", tmp_path / "out/plain-seed0")


@attrs.frozen(kw_only=True)
class Faulty(pr.Wrapper):
    fault: str

    def backward(self, model, batch, context):
        if self.fault == "state":
            context.state["counts"] = [np.zeros(3)]
        losses = self.base.backward(model, batch, context)
        return losses * np.nan if self.fault == "nan" and context.epoch == 2 else losses


def faulty(fault):
    pr.registry.register("method", "test-faulty", Faulty)
    return f'[runs.bad]\nmethod = {{ name = "test-faulty", fault = "{fault}" }}\n'


def test_a_run_whose_loss_turns_nan_keeps_its_history_and_the_others_go_on(tmp_path):
    for _ in range(2):
        results = bench(tmp_path, more=faulty("nan") + '[runs.after]\nmethod = "standard"')
        assert [run.status for run in results.values()] == ["finished", "diverged", "finished"]
        assert np.isfinite(results["bad", 0].epochs["train_loss"]).tolist() == [True, True]
        assert "diverged in epoch 2" in results["bad", 0].notes[-1].text


def test_state_that_could_not_be_resumed_fails_in_the_first_epoch(tmp_path):
    run = bench(tmp_path, more=faulty("state"))["bad", 0]
    assert run.status == "failed"
    assert "context.state['counts'][0] holds a ndarray" in run.notes[-1].text


def test_a_probe_that_fails_is_recorded_and_training_goes_on(tmp_path, stop_at):
    stop_at(probes, "take_probe", 1, MemoryError("too large"))
    run = bench(tmp_path)["at", 0]
    assert (run.status, run.probes["step"].tolist()) == ("finished", [9, 16])
    assert "step 8 failed: MemoryError" in run.notes[0].text


def test_the_recipe_probes_every_fifth_epoch_and_around_the_drops():
    steps = schedule.probe_steps(RunConfig(dataset="digits", model="mlp", method="awp"), 391)
    epochs = {*range(4, 200, 5), *range(98, 103), *range(148, 153), 198, 199}
    within = {drop * 391 + later for drop in (100, 150) for later in (5, 20)}
    assert steps == {(epoch + 1) * 391 for epoch in epochs} | within


def test_a_mistake_in_the_last_run_stops_the_suite_before_the_first(tmp_path):
    with pytest.raises(pr.InputError, match=r"Run 'z'.*train_size = 5000"):
        bench(tmp_path, more='[runs.z]\nmethod = "awp"\ndataset.train_size = 5000')
    assert not (tmp_path / "out").exists()


def test_a_second_writer_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(pr.InputError, match="Another"), locked(tmp_path):
        pass


def test_a_mount_without_locks_still_gets_results_and_one_writer(tmp_path, monkeypatch):
    class Unsupported(filelock.FileLock):
        def acquire(self, *_, **__):
            raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock, "FileLock", Unsupported)
    assert bench(tmp_path, train__epochs=1)["at", 0].status == "finished"
    with locked(tmp_path), pytest.raises(pr.InputError, match="delete"), locked(tmp_path):
        pass


@pytest.mark.parametrize("name", ["../up", "/etc/x", "..", "a\\b", "a:b*", "é 名"])
def test_a_runs_name_cannot_leave_the_output_folder(tmp_path, name):
    assert (tmp_path / folder_name(name, 0)).resolve().parent == tmp_path
    assert not folder_name(name, 0).startswith(".")


def test_a_finished_run_gains_the_authors_protocol_and_each_table_names_its_own(tmp_path, finished):
    authors = {"noise": {"boundary": "inside"}, "strict": True}
    run = bench(tmp_path, evaluate__pr=authors)["at", 0]
    protocols = [each.protocol for each in run.evaluation["last"].pr.values()]
    assert protocols == [
        "the default protocol (uniform noise clipped to [0, 1]; levels count PR ≥ 1 − ρ)",
        "the AT-PR authors' protocol (uniform noise inside [0, 1]; levels count PR > 1 − ρ)",
    ]
    assert all(protocol in str(run.evaluation["last"]) for protocol in protocols)
    means, levels = (tables(name, run) for name in ("pr", "pr-levels"))
    for found in (means, levels):
        assert [table.conditions.partition(", by ")[2] for table in found] == protocols
    assert [table.headings["level"] for table in levels] == ["PR ≥", "PR >"]
    recounted = bench(tmp_path, evaluate__pr__strict=True)["at", 0].evaluation["last"].pr
    assert [each.protocol.partition(" (")[0] for each in recounted.values()] == [
        "a custom protocol",
        "the AT-PR authors' protocol",
    ]
