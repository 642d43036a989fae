"""`pacrobust.export_onnx`: a network and its properties, for outside verifiers."""

import os
import warnings

from torch import nn

from pacrobust.api.export_files import export_file
from pacrobust.config.layers import Override
from pacrobust.config.norms import NormName
from pacrobust.config.structure import build
from pacrobust.config.values import to_path
from pacrobust.core.snapshot import Snapshot
from pacrobust.core.threat import Threat
from pacrobust.errors import InputError, RobustnessWarning
from pacrobust.exporting.layout import Export, ExportSettings, checked_folder, write_export
from pacrobust.loading.examples import UserData, read_examples
from pacrobust.loading.module import adopt, with_gradients
from pacrobust.loading.own_settings import OwnSettings, method_for
from pacrobust.loading.request import Request
from pacrobust.results.score import Score


def export_onnx(
    source: nn.Module | str | os.PathLike[str],
    data: UserData | str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str],
    radius: float | str | None = None,
    norm: NormName | None = None,
    images: int | None = None,
    unknown: bool | Score = False,
    timeout: int = 300,
    vnnlib: int = 1,
    weights: str | None = None,
    model: str | None = None,
    dataset: str | None = None,
    normalization: str | None = None,
) -> Export:
    """Write a network as ONNX, with a VNN-LIB property for each of some test images.

    Args:
        source: A module from images in [0, 1] to logits, a run's folder, or a weights file.
        data: For a module, (images, labels), a Dataset or a DataLoader. Otherwise the data folder.
        out: A folder that does not exist yet. It gets VNN-COMP's layout.
        radius: The L∞ radius. A module needs one; the default is the run's, or 8/255 for a file.
        norm: Only "linf" can be exported. Give it for a run of another norm.
        images: How many, as a stratified sample. The default is 100, or all that are `unknown`.
        unknown: Export only images that are neither broken nor verified: `True` for a run's own
            score, or a `Score` of this model on these images.
        timeout: The seconds for each property, in `instances.csv`.
        vnnlib: The version of VNN-LIB, 1 or 2.
        weights: A run's checkpoint, by default "last", or a key in the file.
        model: A file's model, as for `--model`.
        dataset: A file's dataset.
        normalization: A file's input normalisation, as for `--normalization`.
    """
    settings = build(ExportSettings, {"images": images, "timeout": timeout, "vnnlib": vnnlib})
    folder = checked_folder(out)
    if not isinstance(unknown, bool | Score):
        raise InputError(f"unknown takes True or a Score, not a {type(unknown).__name__}.")
    with with_gradients():
        if isinstance(source, str | os.PathLike):
            if not isinstance(data, str | os.PathLike | None):
                raise InputError("With a run or a file, data names the data folder.")
            keys = {
                "model": model,
                "dataset": dataset,
                "threat.norm": norm,
                "threat.radius": radius,
            }
            changes = [Override(key, value) for key, value in keys.items() if value is not None]
            request = Request(to_path(source), weights, normalization, changes, data, "cpu")
            _, export = export_file(request, folder, settings, unknown)
        elif weights or model or dataset or normalization:
            raise InputError("A module takes no weights, model, dataset or normalization.")
        elif data is None or isinstance(data, str | os.PathLike) or radius is None:
            raise InputError("A module needs its test images as data, and a radius.")
        elif unknown is True:
            raise InputError("A module has no stored score. Pass pacrobust.evaluate's as unknown.")
        else:
            threat = build(Threat, {"norm": norm or "linf", "radius": radius})
            snapshot = _snapshot(source, data, threat)
            export = write_export(snapshot, folder, settings, unknown or None)
    for text in export.warnings:
        warnings.warn(text, RobustnessWarning, stacklevel=2)
    return export


def _snapshot(module: nn.Module, data: UserData, threat: Threat) -> Snapshot:
    test = read_examples(data)
    adopted = adopt(module, test, "cpu")
    own = OwnSettings(threat=threat, method=method_for(None, threat), seed=0)
    return adopted.snapshot(adopted.splits(test=test.split), own)
