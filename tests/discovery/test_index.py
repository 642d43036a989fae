import json
from pathlib import Path

import attrs
import pytest

import pacrobust as pr
from pacrobust.config.describe import to_table
from pacrobust.discovery.index import index
from tests.plugin_files import run, site_fixture  # noqa: F401

GOOD = """
import attrs
import pacrobust as pr

@attrs.frozen(kw_only=True)
class Mine(pr.Method):
    weight: float = 1.0

    def loss(self, model, batch):
        return self.weight * batch.cross_entropy(model(batch.images))

@pr.hookimpl
def pacrobust_methods():
    return [pr.Entry("mine", Mine, "A method")]
"""
BAD = GOOD.replace('"mine"', '"other"')
BROKEN = {
    "import": ("import no_such_module", "No module named 'no_such_module'"),
    "syntax": ("def (", "SyntaxError"),
    "exit": ("import sys; sys.exit(3)", "it called exit(3)"),
    "misspelt": (BAD.replace("_methods", "_method"), "Did you mean 'pacrobust_methods'?"),
    "unmarked": (BAD.replace("@pr.hookimpl", ""), "Put @pacrobust.hookimpl above it"),
    "no hook": ("", "offers nothing"),
    "raises": (BAD.replace("return [", "return 1 / 0, ["), "ZeroDivisionError"),
    "argument": (BAD.replace("methods()", "methods(config)"), "config"),
    "no list": (BAD.replace("return [pr.Entry(", "return [("), "Return a list of pacrobust.Entry"),
    "repeats": (BAD.replace('method")]', 'method")] * 2'), "Two methods are named"),
    "name": (BAD.replace('"other"', '"a b"'), "cannot name a component"),
    "summary": (BAD.replace('"A method"', "Mine"), "The summary of 'other'"),
}


def create(name, **options):
    return pr.registry.create("method", name, **options)


def load(name, source):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(source)
    return index().add_file(Path(name))


@pytest.mark.parametrize(("source", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_plugin_shows_and_breaks_nothing_else(site, source, cause):
    site.add("a-broken", source)
    site.add("z-good", GOOD)
    listed = run("list", "method", "--json")
    names = {entry["name"] for entry in json.loads(listed.stdout)}
    assert (listed.exit_code, names & {"mine", "trades", "other"}) == (0, {"mine", "trades"})
    assert create("mine", weight=2).weight == 2
    answers = [listed, run("show", "method", "other"), run("plugin", "check", "a-broken")]
    assert [answer.exit_code for answer in answers] == [0, 2, 1]
    assert all(cause in answer.output and "a-broken" in answer.output for answer in answers)


@pytest.mark.parametrize(("source", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_file_is_an_input_error_and_keeps_its_earlier_load(source, cause):
    load("mine.py", GOOD)
    Path("mine.py").write_text(source)
    answer = run("list", "--plugin", "mine.py")
    assert answer.exit_code == 2
    assert cause in answer.stderr
    assert create("mine").weight == 1


@pytest.mark.parametrize("source", ["import no_such_module", "raise SystemExit"])
def test_a_class_that_fails_to_import_fails_only_when_asked_for(site, source):
    (site.folder / "heavy.py").write_text(source)
    site.add("lazy", GOOD.replace('Mine, "A', '"heavy:Mine", "A'))
    assert "mine" in pr.registry.names("method")
    with pytest.raises(pr.InputError, match="'mine' of lazy failed to import from 'heavy:Mine'"):
        create("mine")


def test_damaged_metadata_hides_no_other_plugin(site):
    site.declare("damaged", "[pacrobust]\nno equals sign\n")
    site.add("good", GOOD)
    assert {"mine", "trades"} <= set(pr.registry.names("method"))


def test_what_a_plugin_prints_stays_out_of_json(site):
    site.add("chatty", GOOD + "print('hello')")
    assert "chatty" in {entry["provider"] for entry in json.loads(run("list", "--json").stdout)}


def test_a_plugin_may_use_the_registry_on_import(site):
    site.add(
        "early",
        GOOD + "pr.registry.create('attack', 'pgd')\npr.registry.register('method', 'too', Mine)",
    )
    assert {"mine", "too"} <= set(pr.registry.names("method"))


def test_two_providers_of_a_name_must_be_told_apart(site):
    site.add("one", GOOD)
    site.add("two", GOOD.replace("1.0", "2.0"))
    with pytest.raises(pr.InputError, match="Write 'one:mine' or 'two:mine'"):
        create("mine")
    assert to_table(create("one:mine")) == {"name": "one:mine", "weight": 1}
    assert to_table(create("Two:Mine")) == {"name": "two:mine", "weight": 2}


def test_a_built_in_keeps_its_bare_name(site):
    site.add("a-rival", GOOD.replace('"mine"', '"trades"'))
    assert (create("trades").weight, create("a-rival:trades").weight) == (6, 1)
    assert {"trades", "a-rival:trades"} <= set(pr.registry.names("method"))


def test_a_file_is_told_that_its_name_means_a_built_in(caplog):
    load("mine.py", GOOD.replace('"mine"', '"trades"'))
    assert "write 'mine.py:trades'" in caplog.text


def test_loading_a_file_again_takes_its_edit():
    load("mine.py", GOOD)
    load("mine.py", GOOD.replace("1.0", "2.0"))
    assert create("mine").weight == 2


def test_files_of_one_name_do_not_replace_each_other():
    load("a/mine.py", GOOD)
    load("b/mine.py", GOOD.replace("1.0", "2.0"))
    assert (create("mine.py:mine").weight, create("b/mine.py:mine").weight) == (1, 2)


def test_a_file_imports_its_neighbours():
    Path("my_constants.py").write_text("WEIGHT = 4.0")
    load("mine.py", "from my_constants import WEIGHT" + GOOD.replace("1.0", "WEIGHT"))
    assert create("mine").weight == 4


def test_a_notebook_cell_may_run_again():
    for weight in (1, 2):
        cell = GOOD.replace("1.0", str(weight)) + "pr.registry.register('method', 'mine', Mine)"
        exec(cell, {"__name__": "builtins"})
        assert to_table(create("awp", base="mine"))["base"] == {"name": "mine", "weight": weight}
    assert "From local" in run("show", "method", "mine").stdout


def test_a_registered_suite_survives_a_change_of_folder(monkeypatch, tmp_path):
    Path("mine.toml").write_text('extends = "quickstart"')
    pr.registry.register("suite", "mine", "mine.toml")
    monkeypatch.chdir(tmp_path)
    assert '[runs."awp"]' in run("show", "suite", "mine").stdout


class Undecorated(pr.Wrapper):
    size = pr.option(1.0)


class Incomplete(pr.Method):
    pass


class UnusedLoss(pr.Wrapper):
    def loss(self, model, batch):
        return 2 * self.base.loss(model, batch)


@attrs.frozen(kw_only=True)
class Named(pr.Wrapper):
    name: str = ""


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("trades", pr.Wrapper, "already has a method 'trades'"),
        ("mine", int, "Derive it from pacrobust.Method"),
        ("mine", Undecorated, "Put @attrs.frozen"),
        ("mine", Incomplete, "Define loss"),
        ("mine", UnusedLoss, "would never train on its loss"),
        ("mine", Named, "Rename it"),
    ],
)
def test_register_refuses_what_would_go_wrong(name, target, message):
    with pytest.raises(pr.InputError, match=message):
        pr.registry.register("method", name, target)
