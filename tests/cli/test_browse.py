import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import pacrobust as pr
from pacrobust.config.suite import load_suite
from tests.plugin_files import run, site_fixture  # noqa: F401

ROOT = Path(__file__).parents[2]
WITHOUT_TORCH = """
import sys
import pacrobust
from pacrobust.cli.app import app

for command in ("--help", "list", "list --json", "plugin check --help", "plugin new mine"):
    assert not app(command.split(), standalone_mode=False)
assert "torch" not in sys.modules
"""


def test_help_and_list_import_no_torch_even_with_a_plugin(site):
    sam = ROOT / "plugins/pacrobust-sam"
    site.add_project(sam)
    environment = os.environ | {"PYTHONPATH": f"{site.folder}{os.pathsep}{sam}"}
    command = [sys.executable, "-c", WITHOUT_TORCH]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "[pacrobust-sam]" in done.stdout


@pytest.mark.parametrize(
    "kind", ["dataset", "model", "method", "attack", "corruption", "estimator", "measurement"]
)
def test_show_describes_every_built_in(kind):
    for name in pr.registry.names(kind):
        shown = run("show", kind, name)
        assert shown.stdout.startswith(f"{kind} {name}: "), shown.output
        assert Path(shown.stdout.rpartition("From ")[2].partition(": ")[2].strip()).is_file()


def test_show_gives_an_options_default_and_meaning():
    lines = run("show", "method", "awp").stdout.splitlines()
    assert ["size", "0.01", "number", "Size", "of"] in [line.split()[:5] for line in lines]


def test_a_shown_suite_loads_to_the_same_runs(tmp_path):
    for name in pr.registry.names("suite"):
        shown = Path(f"{name}.toml")
        shown.write_text(run("show", "suite", name, "--data", tmp_path).stdout, encoding="utf-8")
        assert load_suite(shown, data=tmp_path) == load_suite(name, data=tmp_path)


@pytest.mark.parametrize(
    ("command", "offer"), [("list methd", "method"), ("show method trade", "trades")]
)
def test_a_misspelt_name_offers_the_nearest(command, offer):
    answer = run(*command.split())
    assert answer.exit_code == 2
    assert f"Did you mean '{offer}'?" in answer.stderr


def test_the_reference_pages_are_current():
    tool = runpy.run_path(str(ROOT / "tools/write_reference.py"))
    pages = tool["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, f"Run `{tool['COMMAND']}`."
    assert "## `evaluate.pr`" in pages[ROOT / "docs/reference/suite-keys.md"]


def test_a_measurement_is_listed_and_shown_with_its_outputs():
    assert "input-gradient-norm" in run("list", "measurement").stdout
    lines = [line.split() for line in run("show", "measurement", "weight-norm").stdout.splitlines()]
    assert ["by_layer", "‖w‖₂", "by", "layer", "layer"] in lines
