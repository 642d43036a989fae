import pytest
from typer.testing import CliRunner

import pacrobust as pr
from pacrobust.cli.app import app
from pacrobust.training.trainer import Trainer
from tests.small import write_suite


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    suite = str(write_suite(tmp_path))
    return lambda *more, command="bench": CliRunner().invoke(
        app, [command, "--suite", suite, *more]
    )


def test_results_go_to_stdout_and_progress_to_stderr(run):
    result = run("--seeds", "0,3")
    assert result.exit_code == 0
    stored = pr.load("runs/small")
    assert list(stored) == [("at", 0), ("at", 3)]
    last = stored["at", 3]
    assert f"{100 * last.evaluation['last'].robust_accuracy:.1f}" in result.stdout
    assert f"{last.probes['eigenvalues'][-1, 0]:.3g}" in result.stdout
    assert "4/4 epochs" in result.stderr
    assert "4/4 epochs" not in result.stdout


def test_an_unstable_mode_leaves_no_nan_in_the_table(run):
    result = run(
        "--set", "train.weight_decay=47", "--set", "train.drops=[]", "--set", "train.epochs=1"
    )
    assert not pr.load("runs/small")["at", 0].probes["stable"].any()
    assert "unstable" in result.stdout
    assert not {"nan", "inf"} & set(result.stdout.lower().split())


@pytest.mark.parametrize(
    "flags",
    [
        ["--set", "train.epoch=1"],
        ["--set", "epochs"],
        ["--seeds", "a"],
        ["--only", "nothing"],
        ["--device", "tpu"],
        ["--out", "small.toml/inside"],
        ["--plugin", "absent.py"],
    ],
)
def test_a_mistake_exits_with_2_and_a_few_lines(run, flags):
    result = run(*flags)
    assert result.exit_code == 2
    assert result.stderr.startswith("error: ")
    assert len(result.stderr.splitlines()) <= 3
    assert "Traceback" in run(*flags, "--debug").stderr


@pytest.mark.parametrize(("error", "code"), [(RuntimeError("boom"), 1), (KeyboardInterrupt(), 130)])
def test_a_failure_and_an_interrupt_have_their_own_exit_codes(run, monkeypatch, error, code):
    def raising(*_):
        raise error

    monkeypatch.setattr(Trainer, "take_step", raising)
    result = run()
    assert result.exit_code == code
    assert "same command" in result.stderr


def test_a_dry_run_lists_the_runs_and_writes_nothing(run, tmp_path):
    result = run("--dry-run", "--seeds", "0,1")
    assert result.exit_code == 0
    assert [line.split()[:4] for line in result.stdout.splitlines()[2:4]] == [
        ["at", seed, "mlp", "new"] for seed in "01"
    ]
    assert not (tmp_path / "runs").exists()


class Remote(pr.Dataset):
    def load(self, root):
        if not (root / "fetched").exists():
            raise pr.MissingDataError("not yet")
        return pr.registry.create("dataset", "digits").load(root)

    def download(self, root):
        (root / "fetched").touch(exist_ok=False)


def test_download_fetches_what_is_missing_once(run, tmp_path):
    pr.registry.register("dataset", "test-remote", Remote)
    for _ in range(2):
        result = run("--set", "dataset=test-remote", "--data", str(tmp_path), command="download")
        assert result.exit_code == 0
        assert "test-remote is ready: 1200 training and 597 test images" in result.stdout
