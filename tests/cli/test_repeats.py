from typer.testing import CliRunner

from pacrobust.cli.app import app


def said(*arguments):
    return CliRunner().invoke(app, ["evaluate", "absent.pt", *arguments]).stderr


def test_a_later_value_still_wins_but_not_in_silence():
    assert "--seed takes one value, and is given 1 and 2" in said("--seed", "1", "--seed=2")
    assert "replaces the value of its flag" in said("--radius=0.1", "--set", "threat.radius=0.2")


def test_repeatable_flags_and_equal_values_are_quiet():
    found = said("--attack", "pgd", "--attack", "fgsm", "--radius", "0.1", "--radius", "0.1")
    assert found.startswith("error: There is no absent.pt")
