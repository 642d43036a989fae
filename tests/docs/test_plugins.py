"""The files and commands of docs/guide/plugins.md, taken from the page."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import pacrobust as pr
from pacrobust.storage.folder import RunFolder
from tests import small
from tests.dataset_files import encode
from tests.plugin_files import run, site_fixture  # noqa: F401

PAGE = (Path(__file__).parents[2] / "docs/guide/plugins.md").read_text(encoding="utf-8")
FILES = {name: text for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", PAGE, re.DOTALL)}
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
SHORT = [
    f"--set={setting}"
    for setting in (
        *("train.epochs=2", "dataset.train_size=64", "dataset.test_size=40", "model.widths=[8]"),
        *("probe.top=2", "probe.noise_batches=4", "evaluate.pr.draws=2"),
    )
]


@pytest.fixture(autouse=True)
def _files(site):
    for name, text in FILES.items():
        Path(name).write_text(text, encoding="utf-8")


def test_the_first_method_has_at_most_25_lines():
    assert len(FILES["mixed.py"].splitlines()) <= 25


def test_the_commands_put_both_methods_in_a_report_and_one_in_a_package(site, monkeypatch):
    # Drawing would take most of the time, and the report's own tests cover it.
    blank = {"png": encode(np.zeros((1, 1, 1), np.uint8))}
    monkeypatch.setattr("pacrobust.report.writing.render", lambda _: blank)
    for command in COMMANDS:
        answer = run(*shlex.split(command)[1:], *(SHORT if " bench " in command else []))
        assert answer.exit_code == 0, answer.output
        assert " check " not in command or answer.stdout.endswith("0 failed, 0 skipped\n")
    page = Path("runs/compare/report.html").read_text(encoding="utf-8")
    assert all(f">{name}<" in page for name in ("mixed", "ensembling", "pgd-at", "awp"))
    assert np.isfinite(pr.load("runs/compare")["mixed", 0].probes["eigenvalues"]).all()

    package = Path("pacrobust-ensembling").absolute()
    source = FILES["ensembling.py"].partition("@pr.hookimpl")[0]
    source = source.replace("class Ensembling", "class EnsemblingMethod")
    (package / "pacrobust_ensembling/method.py").write_text(source, encoding="utf-8")
    site.add_project(package)
    assert run("plugin", "check", "pacrobust-ensembling").stdout.endswith("0 failed, 0 skipped\n")


def test_ensembling_resumes_exactly(monkeypatch):
    assert run("list", "--plugin", "ensembling.py").exit_code == 0
    method = {"name": "ensembling", "adversary": {"attack": {"steps": 1}}}
    straight = small.bench(Path(), "straight", method=method)["at", 0]
    commit = RunFolder.commit

    def commit_and_stop(folder, state):
        commit(folder, state)
        if state.trainer and state.trainer["epoch"] == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "commit", commit_and_stop)
        with pytest.raises(KeyboardInterrupt):
            small.bench(Path(), "stopped", method=method)
    resumed = small.bench(Path(), "stopped", method=method)["at", 0]
    assert small.same_weights(Path("straight/at-seed0"), Path("stopped/at-seed0"))
    assert len(set(straight.epochs["log_agreement"])) > 1
    assert list(resumed.epochs["log_agreement"]) == list(straight.epochs["log_agreement"])
