import csv
import importlib.util
import re
from pathlib import Path

import attrs
import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.results.verification import VerifierOutcome
from tests.api.networks import DATA, IMAGES, LABELS, Around, convolutional, linear, seeded

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than guessing")


def logits_of(folder, images):
    session = onnxruntime.InferenceSession(folder / "onnx/model.onnx")
    return np.concatenate([session.run(None, {"X": each[None]})[0] for each in np.asarray(images)])


def listed_images(folder):
    return list(csv.DictReader((folder / "images.csv").read_text().split()))


def box_of(path):
    ends = (re.findall(rf"\({sign} X_\d+ (.*)\)\)", path.read_text()) for sign in (">=", "<="))
    return np.array([*ends], float)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_module_is_exported_in_eval_mode_and_float32_and_stays_as_it_was(tmp_path, dtype):
    model = nn.Sequential(seeded(convolutional), nn.Dropout(0.5)).to(dtype)
    state, out = torch.get_rng_state(), tmp_path / "new" / "out"
    export = pr.export_onnx(model, DATA, radius="1/10", images=6, timeout=7, out=out)
    assert model.training
    assert torch.equal(state, torch.get_rng_state())
    expected = model.eval()(IMAGES.to(dtype)).detach()
    np.testing.assert_allclose(logits_of(out, IMAGES), expected, atol=1e-5)

    rows = listed_images(out)
    assert [int(row["image"]) for row in rows] == export.images
    assert (out / "instances.csv").read_text().split() == [
        f"onnx/model.onnx,{row['vnnlib']},7" for row in rows
    ]
    assert LABELS[export.images].sum() == round(6 * LABELS.float().mean().item())
    for row, i in zip(rows, export.images, strict=True):
        assert (int(row["label"]), int(row["prediction"])) == (LABELS[i], expected[i].argmax())
        pixels = IMAGES[i].numpy().ravel()
        np.testing.assert_allclose(box_of(out / row["vnnlib"]), [pixels - 0.1, pixels + 0.1], 1e-6)
        control = out / row["vnnlib"].replace("vnnlib/", "controls/")
        assert np.array_equal(box_of(control), box_of(out / row["vnnlib"]))
        assert f"(>= Y_{expected[i].argmax()} Y_{expected[i].argmin()})" in control.read_text()
        assert f"(>= Y_{1 - LABELS[i]} Y_{LABELS[i]})" in (out / row["vnnlib"]).read_text()


def test_a_score_chooses_the_images_that_are_neither_broken_nor_verified(tmp_path):
    def export(name, score, data=DATA, radius=0.01):
        return pr.export_onnx(linear(), data, radius=radius, unknown=score, out=tmp_path / name)

    score = pr.evaluate(linear(), DATA, radius=0.01)
    robust = np.flatnonzero(score.robust)
    assert 8 < len(robust) < len(LABELS)
    assert export("attacked", score).images == robust.tolist()
    proved, refuted = (np.isin(np.arange(48), each) for each in (robust[5:], robust[:2]))
    outcome = VerifierOutcome(
        verifier="{}", tried=score.robust, verified=proved, falsified=refuted, audited=0
    )
    assert export("a", attrs.evolve(score, verifiers={"v": outcome})).images == [*robust[2:5]]

    settled = attrs.evolve(score, verifiers={"v": attrs.evolve(outcome, verified=~refuted)})
    with pytest.raises(pr.InputError, match="No image is unknown"):
        export("b", settled)
    with pytest.raises(pr.InputError, match=r"no score under L∞ 0\.02"):
        export("b", score, radius=0.02)
    with pytest.raises(pr.InputError, match="of other images"):
        export("b", score, data=(IMAGES, 1 - LABELS))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda inner, x: inner(x if x.std() > 0 else 2 * x), "logits differ"),
        (lambda inner, x: inner(x + torch.randn_like(x)), "logits differ"),
        (lambda inner, x: inner(torch.fft.fft2(x).real), "cannot be written as ONNX.*fft"),
        (lambda inner, x: inner(x) * torch.inf, "not finite"),
    ],
)
def test_a_model_that_the_file_does_not_match_leaves_nothing(tmp_path, function, message):
    with pytest.raises(pr.InputError, match=message):
        pr.export_onnx(Around(linear(), function), DATA, radius=0.1, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"norm": "l2"}, "take boxes"),
        ({"radius": None}, "and a radius"),
        ({"radius": -1}, "radius"),
        ({"images": 49}, "only 48 test images"),
        ({"images": 0}, "images"),
        ({"vnnlib": 3}, "vnnlib"),
        ({"unknown": True}, "no stored score"),
        ({"unknown": [1]}, "True or a Score"),
        ({"weights": "best"}, "takes no weights"),
        ({"out": "."}, "overwrites nothing"),
    ],
)
def test_bad_input_is_refused(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pr.InputError, match=message):
        pr.export_onnx(linear(), DATA, **{"radius": 0.1, "out": "out"} | options)
    assert not list(tmp_path.iterdir())


def test_a_missing_package_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(pr.InputError, match="extra `onnx`"):
        pr.export_onnx(linear(), DATA, radius=0.1, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("fault", "seen"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, pr.PacrobustError)]
)
def test_an_export_that_is_cut_short_leaves_nothing(tmp_path, stop_at, fault, seen):
    stop_at(Path, "write_bytes", 3, fault)
    with pytest.raises(seen):
        pr.export_onnx(linear(), DATA, radius=0.1, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())
