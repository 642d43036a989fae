import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

import pacrobust as pr
from pacrobust.cli.app import app
from tests.api.test_export_onnx import box_of, listed_images, logits_of
from tests.small import bench


def export(*arguments):
    return CliRunner().invoke(app, ["export-onnx", *map(str, arguments)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("runs")
    quick = {"probe.every": 0, "evaluate.every": 2, "evaluate.pr.draws": 0, "evaluate.examples": 0}
    bench(place, evaluate__verifiers=["ibp"], threat__radius=0.02, train__keep=[0], **quick)
    return place / "out" / "at-seed0"


def test_a_runs_unknown_images_lead_back_to_its_score_and_its_dataset(folder, tmp_path):
    out = tmp_path / "out"
    result = export(folder, "--weights", "best", "--unknown", "--out", out)
    assert result.exit_code == 0, result.output
    score, rows = pr.load(folder)["at", 0].evaluation["best"], listed_images(out)
    assert score.verified.any()
    assert [int(row["image"]) for row in rows] == [*np.flatnonzero(score.robust & ~score.verified)]

    snapshot = pr.load_snapshot(folder, "best", device="cpu")
    whole = snapshot.splits.data.test.take(np.array([int(row["dataset_row"]) for row in rows]))
    assert [int(row["label"]) for row in rows] == whole.read_labels().tolist()
    images = whole.read_images()
    images = images / np.float32(255) if images.dtype == np.uint8 else images
    for row, image in zip(rows, images, strict=True):
        expected = np.clip([image.ravel() - 0.02, image.ravel() + 0.02], 0, 1)
        np.testing.assert_allclose(box_of(out / row["vnnlib"]), expected, atol=2e-7)
    expected = snapshot.network(torch.from_numpy(images)).detach()
    np.testing.assert_allclose(logits_of(out, images), expected, atol=1e-5)


def test_a_file_of_weights_is_the_runs_network_behind_its_normalisation(folder, tmp_path):
    pr.export_onnx(folder, images=1, out=tmp_path / "run")
    flags = ["--model=mlp", "--set=model.widths=[16]", "--dataset=digits", "--vnnlib=2"]
    flags.append("--normalization=0.25/0.5")
    save_file(load_file(folder / "last.safetensors"), tmp_path / "bare.safetensors")
    result = export(tmp_path / "bare.safetensors", *flags, "--images=2", "--out", tmp_path / "file")
    assert result.exit_code == 0, result.output
    assert "under L∞ 8/255 for 2 images" in result.stdout
    images = np.random.default_rng(0).random((3, 1, 8, 8), np.float32)
    expected = logits_of(tmp_path / "run", (images - 0.25) / 0.5)
    np.testing.assert_allclose(logits_of(tmp_path / "file", images), expected, atol=1e-5)
    assert "<2.0>" in next((tmp_path / "file/vnnlib").iterdir()).read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--norm=l2", "--radius=0.5"], "take boxes"),
        (["--unknown", "--radius=0.3"], "no score under L∞ 0.3"),
        (["--unknown", "--weights=epoch-0"], "no score of its weights"),
        (["--unknown", "--set=dataset.test_size=50"], "other test images"),
        (["--set=train.lr=1"], "does not use train.lr"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(folder, tmp_path, flags, message):
    result = export(folder, "--out", tmp_path / "out", *flags)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr
