import pytest

import pacrobust as pr
from pacrobust.config.describe import to_table
from pacrobust.config.layers import Override
from pacrobust.config.settings import EvaluateSettings, ThreatSettings
from pacrobust.config.structure import build
from pacrobust.config.suite import load_suite
from pacrobust.config.threats import check_threats, further_threats

OWN = ThreatSettings(radius=8 / 255)
USUAL = {"name": "pgd", "steps": 20, "step_size": "2/255"}


def checked(threats, **more):
    settings = build(EvaluateSettings, {"threats": threats, **more})
    check_threats(OWN, settings)
    return settings


def test_a_threat_is_text_a_table_or_an_object_and_the_runs_own_is_dropped():
    given = ["L2: 1/2", {"radius": "4/255"}, pr.Threat(norm="l1", radius=12), "linf:8/255"]
    settings = checked(given)
    found = [(each.norm, each.radius) for each in further_threats(OWN, settings)]
    assert found == [("l2", 0.5), ("linf", 4 / 255), ("l1", 12)]
    assert build(EvaluateSettings, to_table(settings)) == settings


@pytest.mark.parametrize(
    ("threats", "more", "message"),
    [
        (["l2"], {}, "needs a norm and a radius"),
        ([{"norm": "l2"}], {}, "'radius' is required"),
        (["l3:1"], {}, "not a choice"),
        (["l2:-1"], {}, "at least 0"),
        (["linf:8"], {}, 'Did you mean "8/255"'),
        (["linf:0.5", {"radius": "1/2"}], {}, "linf:0.5 is listed twice"),
        (["l2:0.5"], {"attacks": []}, "no attack"),
        (["l2:0.05"], {"attacks": [USUAL]}, "weak attack under l2:0.05"),
        (["linf:32/255"], {"attacks": [USUAL]}, "Remove step_size"),
        (["linf:2/255"], {"attacks": [USUAL]}, "Remove step_size"),
        (["l2:0.5"], {"attacks": [{"name": "eot", "base": USUAL}]}, "Remove step_size"),
    ],
)
def test_what_would_give_no_figure_or_a_false_one_is_refused(threats, more, message):
    with pytest.raises(pr.InputError, match=message):
        checked(threats, **more)


def test_the_usual_step_serves_the_radii_that_it_can_cross():
    assert len(checked(["linf:4/255", "linf:20/255"], attacks=[USUAL]).threats) == 2


def test_none_undoes_the_verifier_of_each_epoch(tmp_path):
    assert build(EvaluateSettings, {"verifier": "none"}) == EvaluateSettings()
    runs = load_suite("verified", data=tmp_path, overrides=[Override("train.epochs", 9)]).runs
    assert [run.name for run in runs if not run.config.evaluate.verifier] == ["smoothed"]
