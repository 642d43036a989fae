"""Transfer and the report's examples, on a CUDA device."""

import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.api.transfer import transfer
from tests.cuda.running import BRIEF
from tests.small import write_suite

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")


def test_a_source_on_the_host_attacks_a_target_on_the_device(cuda):
    torch.manual_seed(0)
    source, images = nn.Sequential(nn.Flatten(), nn.Linear(16, 3)), torch.rand(20, 1, 4, 4)
    data = images, source(images).argmax(1)
    base = {"name": "pgd", "steps": 2, "step_size": 0.5, "start": "none"}
    attacks = [base, {"name": "transfer", "source": source, "base": base}]
    score = pr.evaluate(source, data, radius=0.9, attacks=attacks, examples=2, device=cuda)
    own, transferred = score.attacks.values()
    assert own.correct.tolist() == transferred.correct.tolist()
    assert own.correct[score.examples.positions].tolist() == [False, False]
    assert next(source.parameters()).device.type == "cpu"


def test_a_matrix_and_a_folder_as_source(tmp_path, cuda):
    changes = BRIEF | {"probe.every": 0, "evaluate.pr.draws": 0, "threat.radius": 0.3}
    out, quiet = tmp_path / "out", {"device": cuda, "progress": False}
    pr.bench(write_suite(tmp_path), out=out, overrides=changes, **quiet)
    changes["evaluate.attacks"] = [
        {"name": "transfer", "source": str(out / "at-seed0"), "base": "fgsm"}
    ]
    pr.bench(write_suite(tmp_path), out=out, overrides=changes, seeds=[1], **quiet)
    score = transfer(out, attack="fgsm", weights="last", **quiet)["at", 1].evaluation["last"]
    (row,) = score.transfer.values()
    assert row.correct.shape == (2, 20)
