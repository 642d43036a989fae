"""An unsound verifier is a loud error wherever it shows, and leaves no number behind."""

import numpy as np
import pytest

import pacrobust as pr
from pacrobust.evaluation.monitor import Monitor
from tests.measuring import provers
from tests.measuring.provers import DISTANCES, Beyond, Complete, Gambler, scored
from tests.measuring.test_verifiers import BRIEF, SHORT
from tests.plugin_files import run as command
from tests.small import bench

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
LIAR = Beyond(factor=0.5)
UNSOUND = "'beyond' is unsound"


@pytest.fixture(autouse=True)
def _registered():
    provers.register()


def stored(folder):
    (run,) = pr.load(folder).values()
    return run.evaluation["last"]


def test_the_audit_names_the_verifier_and_the_images_and_nothing_is_stored(tmp_path):
    wrong = np.flatnonzero((DISTANCES > 0.025) & (DISTANCES <= 0.05))
    named = f"{UNSOUND}: it verified {len(wrong)} .*test images {wrong[0]}, {wrong[1]}, "
    with pytest.raises(pr.PacrobustError, match=named):
        scored(LIAR, out=tmp_path)
    assert not list(tmp_path.rglob("*.h5"))


def test_a_proof_that_its_own_counterexample_breaks():
    with pytest.raises(pr.PacrobustError, match="'complete' is unsound"):
        scored(Complete(factor=0.5), attacks=[])


@pytest.mark.parametrize(
    "later",
    [
        {"attacks": "fgsm"},
        {"attacks": "fgsm", "radius": 0.04},
        {"attacks": [], "curve": True},
        {"attacks": [], "radius": 0.04, "verifier": Complete()},
    ],
)
def test_later_evidence_withdraws_the_stored_figure(tmp_path, later):
    assert scored(LIAR, attacks=SHORT, out=tmp_path).verified_accuracy
    with pytest.raises(pr.PacrobustError, match=UNSOUND):
        scored(**{"verifier": None} | later, out=tmp_path)
    assert not stored(tmp_path).verifiers
    assert "withdrawn" in repr(stored(tmp_path))
    with pytest.raises(pr.PacrobustError, match=UNSOUND):
        scored(LIAR, attacks=[], out=tmp_path)


@pytest.mark.parametrize("later", [{"radius": 0.06}, {"norm": "l2", "radius": 0.1}])
def test_an_error_outside_the_ball_refutes_nothing(tmp_path, later):
    scored("beyond", out=tmp_path)
    scored(None, out=tmp_path, curve=True, **later)
    assert stored(tmp_path).verified_accuracy == (DISTANCES > 0.05).mean()


def test_the_images_of_a_withdrawn_verifier_go_to_the_next(tmp_path):
    scored([LIAR, "complete"], attacks=SHORT, out=tmp_path)
    with pytest.raises(pr.PacrobustError, match=UNSOUND):
        scored(None, out=tmp_path)
    assert (scored("complete", out=tmp_path).verified == (DISTANCES > 0.05)).all()


@pytest.mark.parametrize("route", ["bench", "evaluate"])
def test_a_run_loses_the_figures_of_all_its_weights_and_epochs(tmp_path, route):
    # It passes an audit on misclassified images, and an attack that goes nowhere breaks no other.
    idle = SHORT | {"step_size": 1e-9}
    asked = BRIEF | {"evaluate__attack": idle, "evaluate__attacks": [idle]}
    asked |= {"evaluate__verifier": "gambler", "evaluate__verifiers": "gambler"}
    assert bench(tmp_path, **asked)["at", 0].evaluation["best"].verified_accuracy
    if route == "bench":
        assert bench(tmp_path, **asked | {"evaluate__attacks": "fgsm"})["at", 0].status == "failed"
    else:
        answer = command("evaluate", tmp_path / "out", "--attack", "fgsm", "--save")
        assert (answer.exit_code, "'gambler' is unsound" in answer.stderr) == (1, True)
    run = pr.load(tmp_path / "out")["at", 0]
    assert not any(score.verifiers for score in run.evaluation.values())
    assert np.isnan(run.epochs["test_verified_accuracy"]).all()
    assert any("withdrawn" in note.text for note in run.notes)
    assert bench(tmp_path, **asked | {"evaluate__verifiers": []})["at", 0].status == "finished"


def test_an_epochs_audit_stops_the_run_and_blanks_the_earlier_epochs(tmp_path, monkeypatch):
    def score(self, judge, epoch, honest=Monitor.score):
        monkeypatch.setattr(Gambler, "LYING", [True] * epoch)
        return honest(self, judge, epoch)

    monkeypatch.setattr(Monitor, "score", score)
    run = bench(tmp_path, threat__radius=0, evaluate__verifier="gambler", **BRIEF)["at", 0]
    assert (run.status, run.epochs.rows) == ("failed", 1)
    assert "sampled training image" in run.notes[-1].text
    assert np.isnan(run.epochs["val_verified_accuracy"]).all()
