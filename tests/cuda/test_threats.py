"""Further threats and saving, on a CUDA device."""

import pytest

import pacrobust as pr
from tests.cuda.running import bench
from tests.cuda.test_routes import DATA, command, module


def test_threats_in_a_suite_and_saved_later(tmp_path, cuda):
    bench(tmp_path, {"evaluate.threats": ["l2:0.5"], "probe.every": 0})
    command("evaluate", tmp_path, "--save", "--weights", "last", "--threat", "l1:2")
    (run,) = pr.load(tmp_path).values()
    score = run.evaluation["last"]
    assert list(score.threats) == ["L2 0.5", "L1 2"]
    assert score.union_accuracy <= min(each.robust_accuracy for each in score.by_threat.values())


@pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
def test_a_model_from_python_is_saved_and_recognised(tmp_path, cuda):
    for threat in ("l2:0.1", "l1:0.5"):
        score = pr.evaluate(
            module().to(cuda), DATA, radius=0.01, attacks="fgsm", threats=threat, out=tmp_path
        )
    assert list(score.threats) == ["L2 0.1", "L1 0.5"]
