"""Marabou, an outside complete verifier, on what is exported."""

import csv
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # it misses TensorFlow
    Marabou = pytest.importorskip(
        "maraboupy.Marabou", reason="maraboupy is installed only under Python 3.11 on x86-64 Linux"
    )

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")

IMAGES = torch.rand(16, 2, 3, 3, generator=torch.Generator().manual_seed(0))
RADIUS = 0.06


class Small(nn.Module):
    """A normalisation, batch norm, a skip connection and pooling."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(2, 2, 2), nn.Conv2d(2, 2, 1)
        self.norm, self.head = nn.BatchNorm2d(2, momentum=1), nn.Linear(2, 3)
        self.register_buffer("mean", torch.tensor([0.4, 0.6]).view(2, 1, 1))

    def forward(self, images):
        features = self.norm(self.first((images - self.mean) / 0.25)).relu()
        features = features + self.second(features).relu()
        return self.head(features.mean((2, 3)))


def marabou_is_unsat(folder, listing="instances.csv"):
    for network, question, timeout in csv.reader((folder / listing).read_text().split()):
        options = Marabou.createOptions(verbosity=0, timeoutInSeconds=int(timeout))
        answer, _, _ = Marabou.read_onnx(str(folder / network)).solve(
            verbose=False, options=options, propertyFilename=str(folder / question)
        )
        assert answer in ("sat", "unsat")
        yield answer == "unsat"


def test_marabou_agrees_with_our_attacks_and_verifiers(tmp_path):
    torch.manual_seed(0)
    model = Small()
    model.head.bias.data -= model(IMAGES).mean(0).detach()
    data = IMAGES, model.eval()(IMAGES).argmax(1)
    export = pr.export_onnx(model, data, radius=RADIUS, out=tmp_path / "out")
    assert (export.images, export.warnings) == ([*range(16)], [])
    unsat = np.array([*marabou_is_unsat(export.folder)])
    assert 3 <= unsat.sum() <= 13
    assert [*marabou_is_unsat(export.folder, "controls.csv")] == [False] * 16

    for verifier in ("ibp", "crown"):
        score = pr.evaluate(model, data, radius=RADIUS, verifier=verifier)
        assert score.verified.any()
        assert unsat[score.verified].all()
        assert not unsat[~score.robust].any()
    exact = pr.evaluate(model, data, radius=RADIUS, attacks=[], verifier="exact")
    assert exact.verified.tolist() == exact.unbroken.tolist() == unsat.tolist()
