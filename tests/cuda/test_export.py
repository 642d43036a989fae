"""Exporting a module that lives on a CUDA device."""

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

import pacrobust as pr
from tests.api.networks import IMAGES, LABELS, convolutional, seeded
from tests.api.test_export_onnx import logits_of


def test_a_module_and_images_on_the_device_are_exported_and_stay_there(tmp_path, monkeypatch, cuda):
    def export(*args, _export=torch.onnx.export, **options):
        # The tracer loses convolutions under the simulation's mode. It traces a copy on the host.
        with _disable_current_modes():
            _export(*args, **options)

    monkeypatch.setattr(torch.onnx, "export", export)
    model = seeded(convolutional).eval()
    expected = model(IMAGES).detach()
    data = IMAGES.to(cuda), LABELS.to(cuda)
    pr.export_onnx(model.to(cuda), data, radius=0.1, images=2, out=tmp_path / "out")
    assert all(weight.device.type == "cuda" for weight in model.parameters())
    np.testing.assert_allclose(logits_of(tmp_path / "out", IMAGES), expected, atol=1e-5)
