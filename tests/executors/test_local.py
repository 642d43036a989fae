import contextlib
import os
import resource
import shutil
import subprocess
import sys

import attrs
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import pacrobust as pr
from pacrobust.cli.app import app
from pacrobust.core.progress import Progress
from pacrobust.measuring import probes
from pacrobust.storage import checkpoint
from pacrobust.storage.folder import RunFolder
from pacrobust.suites.suite_run import SuiteRun
from pacrobust.training.trainer import Trainer
from tests.small import Normed, bench, without_timings, write_suite


def command(folder, more="", *flags):
    suite = write_suite(folder, more)
    arguments = ["bench", "--suite", str(suite), "--out", str(folder / "out"), "--device", "cpu"]
    return CliRunner().invoke(app, [*arguments, "--set", "train.epochs=1", *flags])


@pytest.fixture
def disk(rig):
    """Make the rig's output folder a small file system, and say whether that was possible."""
    rig.out.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", rig.out]
    mounted = shutil.which("mount") and not subprocess.run(mount, capture_output=True).returncode
    yield mounted
    if mounted:
        subprocess.run(["umount", "--lazy", rig.out], check=True)


def test_a_full_disk_costs_the_current_epoch_and_nothing_else(rig, disk, monkeypatch):
    shutil.copytree(rig.alone / "b-seed0", rig.out / "b-seed0")
    train_epoch, limits = Trainer.train_epoch, resource.getrlimit(resource.RLIMIT_FSIZE)

    def filling(trainer):
        if trainer.epoch == 2 and disk:
            (rig.out / "filler").write_bytes(bytes(shutil.disk_usage(rig.out).free))
        elif trainer.epoch == 2:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        return train_epoch(trainer)

    with monkeypatch.context() as patch, contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        patch.setattr(Trainer, "train_epoch", filling)
        result = rig.command()
    assert result.exit_code == 1
    assert ("No space left" if disk else "File too large") in result.stderr
    assert "Free some space" in result.stderr
    assert "b seed 0: finished" in result.stderr
    assert pr.load(rig.out)["a", 0].epochs.rows == 2
    assert "running" not in rig.status("a")
    assert not list(rig.out.rglob("*.tmp"))
    rig.assert_as_alone("b")
    (rig.out / "filler").unlink(missing_ok=True)
    rig.bench(only="a")
    rig.assert_as_alone("a")


def test_a_read_only_folder_is_refused_up_front_and_stays_readable(rig, disk):
    rig.bench(only="b")
    if disk:
        subprocess.run(["mount", "-o", "remount,ro", rig.out], check=True)
    else:
        rig.out.chmod(0o555)
    if os.access(rig.out, os.W_OK):
        pytest.skip("root can write to any folder, and cannot mount one here")
    result = rig.command()
    assert result.exit_code == 2
    assert f"Cannot write to {rig.out}" in result.stderr
    assert "finished" in rig.status("b")
    rig.assert_as_alone("b")


def test_a_run_whose_own_folder_cannot_be_made_stops_no_other(rig):
    rig.out.mkdir()
    (rig.out / "a-seed0").symlink_to(rig.root / "an unmounted disk")
    result = rig.command()
    assert result.exit_code == 1
    assert "a seed 0 failed: Cannot write to" in result.stderr
    rig.assert_as_alone("b")


def damage(path, how):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes({"flip": content, "truncate": content[:700], "empty": b""}[how])


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("results.h5", "flip"),
        ("results.h5", "truncate"),
        ("checkpoint.pt", "empty"),
        ("last.safetensors", "flip"),
    ],
)
def test_any_one_damaged_file_is_rebuilt(rig, name, how):
    shutil.copytree(rig.alone, rig.out)
    damage(rig.out / "a-seed0" / name, how)
    if name == "results.h5":
        with pytest.warns(UserWarning, match="damaged.*rebuilds it"):
            assert list(pr.load(rig.out)) == [("b", 0)]
    assert rig.command().exit_code == 0
    rig.assert_as_alone()


def test_with_both_checkpoints_damaged_the_results_are_kept_and_the_others_go_on(rig):
    shutil.copytree(rig.alone / "a-seed0", rig.out / "a-seed0")
    for path in rig.out.glob("a-seed0/*.pt"):
        damage(path, "flip")
    result = rig.command()
    assert result.exit_code == 1
    assert "Restore it from a copy" in result.stderr
    rig.assert_as_alone()


def test_another_runs_checkpoint_is_never_resumed(rig):
    shutil.copytree(rig.alone, rig.out)
    shutil.copy(rig.out / "b-seed0/checkpoint.pt", rig.out / "a-seed0")
    result = rig.command()
    assert result.exit_code == 1
    assert "holds the run 'b'" in result.stderr
    rig.assert_as_alone()


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touching:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    checkpoint.save(tmp_path, {"trainer": Touching()})
    with pytest.raises(pr.InputError, match="damaged"):
        RunFolder(tmp_path).load()
    assert not (tmp_path / "ran").exists()


def test_a_folder_that_another_command_took_meanwhile_is_left_as_it_is(tmp_path, stop_at):
    late = SuiteRun.prepare(write_suite(tmp_path), out=tmp_path / "out", device="cpu")
    stop_at(Trainer, "take_step", 6)
    with pytest.raises(KeyboardInterrupt):
        bench(tmp_path, train__lr=0.2)
    before = without_timings(pr.load(tmp_path))
    assert not late.run(Progress())
    assert without_timings(pr.load(tmp_path)) == before


def test_data_that_changes_while_a_run_waits_its_turn_is_refused(tmp_path, caplog):
    def write(seed):
        images = np.random.default_rng(seed).integers(0, 255, (20, 8, 8, 1), np.uint8)
        np.savez(tmp_path / "pool.npz", image=images, label=np.arange(20) % 10)

    write(0)
    suite = write_suite(
        tmp_path, '[runs.s]\nmethod = { name = "semi-supervised", pool = "pool.npz" }'
    )
    suite_run = SuiteRun.prepare(suite, out=tmp_path / "out", only=["s"], device="cpu")
    write(1)
    assert not suite_run.run(Progress())
    assert "`method.pool` has changed" in caplog.text


def fault(kind):
    return sys.exit(0) if kind == "exit" else {}["oops"]


@attrs.frozen(kw_only=True)
class BadDataset(pr.Dataset):
    kind: str

    def load(self, root):
        fault(self.kind)


@attrs.frozen(kw_only=True)
class BadModel(pr.Model):
    kind: str

    def build(self, spec):
        fault(self.kind)


@attrs.frozen(kw_only=True)
class BadMethod(pr.Wrapper):
    kind: str
    place: str

    def __attrs_post_init__(self):
        if self.place == "options":
            fault(self.kind)

    def prepare(self, source, setup):
        if self.place == "prepare" or (self.place == "start" and setup.teach):
            fault(self.kind)
        return source

    def perturb(self, model, batch, context):
        fault(self.kind)


@pytest.mark.parametrize("kind", ["raise", "exit"])
@pytest.mark.parametrize("place", ["options", "load", "build", "prepare", "start", "perturb"])
def test_a_plugins_fault_is_named_and_never_passes_for_success(tmp_path, place, kind):
    for each, cls in (("dataset", BadDataset), ("model", BadModel), ("method", BadMethod)):
        pr.registry.register(each, "test-bad", cls)
    table = {"load": "dataset", "build": "model"}.get(place, "method")
    more = f', place = "{place}" }}' if table == "method" else ' }\nmethod = "standard"'
    bad = f'[runs.bad]\n{table} = {{ name = "test-bad", kind = "{kind}"{more}\n'
    result = command(tmp_path, bad + '[runs.z]\nmethod = "standard"', "--only", "[bz]*")
    assert ("SystemExit" if kind == "exit" else "KeyError: 'oops'") in result.stderr
    assert "test_local.py, line" in result.stderr
    if place in ("start", "perturb"):
        assert result.exit_code == 1
        assert pr.load(tmp_path)["z", 0].status == "finished"
        assert "in fault" in (tmp_path / "out/bad-seed0/traceback.txt").read_text()
        shown = CliRunner().invoke(app, ["status", str(tmp_path / "out")]).stdout
        assert "failed" in next(line for line in shown.splitlines() if line.startswith("bad"))
    else:
        assert result.exit_code == 2
        assert "Run 'bad'" in result.stderr
        assert not (tmp_path / "out").exists()


def test_a_probe_that_exits_is_recorded_and_training_goes_on(tmp_path, stop_at):
    stop_at(probes, "take_probe", 1, SystemExit(0))
    run = bench(tmp_path, train__epochs=1)["at", 0]
    assert run.status == "finished"
    assert "called exit()" in run.notes[0].text


class Stray(pr.Attack):
    def perturb(self, model, images, labels, threat, **_):
        return (images + 2 * threat.radius).clamp(0, 1)


@pytest.mark.parametrize("key", ["method.attack", "evaluate.attack", "evaluate.attacks"])
def test_an_attack_that_leaves_the_ball_gives_no_number(tmp_path, key):
    pr.registry.register("attack", "test-stray", Stray)
    result = command(tmp_path, "", "--set", f"{key}=test-stray")
    assert result.exit_code == 1
    assert "'test-stray' left the ball" in result.stderr
    assert "threat.project" in result.stderr
    if key == "evaluate.attacks":
        run = pr.load(tmp_path)["at", 0]
        assert (run.status, run.epochs.rows, run.evaluation) == ("failed", 1, {})
    assert command(tmp_path).exit_code == 0


class NeedsStorage(Normed):
    def build(self, spec):
        assert torch.ones(1).item() == 1
        return super().build(spec)


def test_the_check_of_a_models_size_lets_one_pass_that_reads_its_tensors(tmp_path):
    pr.registry.register("model", "test-storage", NeedsStorage)
    assert command(tmp_path, "", "--set", "model=test-storage").exit_code == 0
