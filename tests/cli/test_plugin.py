import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pacrobust.hookspecs import KINDS
from tests.plugin_files import run, site_fixture  # noqa: F401


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_package_registers_and_passes_its_tests_and_the_checks(site, kind):
    assert run("plugin", "new", "My_Idea", "--kind", kind).exit_code == 0
    site.add_project(Path("pacrobust-my-idea").absolute())
    assert "[pacrobust-my-idea]" in run("list", kind).stdout
    checked = run("plugin", "check", "pacrobust-my-idea")
    assert checked.stdout.endswith(" passed, 0 failed, 0 skipped\n"), checked.output
    tests = runpy.run_path("pacrobust-my-idea/tests/test_pacrobust_my_idea.py")
    tests["test_it_is_registered"]()
    tests["test_it_keeps_its_contract"]()


def test_new_packages_pass_ruff_with_short_and_long_names():
    ruff = shutil.which("ruff", path=Path(sys.executable).parent) or pytest.skip("no ruff")
    for kind in KINDS:
        for name in ("a", "a" * 30):
            assert run("plugin", "new", name, "--kind", kind, "--out", kind + name).exit_code == 0
    for command in (["check", "--extend-select", "B,E,I,UP"], ["format", "--check"]):
        done = subprocess.run([ruff, *command, "--no-cache"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_new_overwrites_nothing():
    Path("pacrobust-mine").mkdir()
    Path("pacrobust-mine/README.md").write_text("mine")
    assert run("plugin", "new", "mine").exit_code == 2
    assert [path.read_text() for path in Path("pacrobust-mine").iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("new a/b", "cannot name a package"),
        ("new trades", "belongs to the built-ins"),
        ("new mine --kind atack", "Did you mean 'attack'?"),
        ("check trade", "Did you mean 'trades'?"),
        ("check absent.py", "is not a Python file"),
        ("check pgd --set step=1", "Did you mean 'steps'?"),
        ("check mlp --shape 3,32", "such as 1,28,28,10"),
    ],
)
def test_mistakes_are_explained(command, message):
    answer = run("plugin", *command.split())
    assert (answer.exit_code, list(Path().iterdir())) == (2, [])
    assert message in answer.stderr


def test_a_required_option_skips_the_checks_until_it_is_set():
    answer = run("plugin", "check", "timm")
    assert "Add --set architecture=VALUE" in answer.stdout
    assert answer.stdout.endswith("0 passed, 0 failed, 1 skipped\n")
    given = run("plugin", "check", "timm", "--set", "architecture=test_resnet")
    assert given.stdout.endswith("7 passed, 0 failed, 0 skipped\n"), given.output


def test_a_failed_check_exits_with_1():
    Path("bad.toml").write_text('extends = "quickstart"\n[runs.mine]\nmethod = "trade"')
    answer = run("plugin", "check", "bad.toml")
    assert answer.exit_code == 1
    assert "FAILED   loads" in answer.stdout
    assert "Did you mean 'trades'?" in answer.stdout
