"""Exporting a run or a file of weights for outside verifiers."""

from pathlib import Path

from pacrobust.errors import InputError
from pacrobust.exporting.layout import Export, ExportSettings, write_export
from pacrobust.loading.opening import open_target
from pacrobust.loading.request import Request
from pacrobust.loading.target import Target
from pacrobust.results.run import score_name
from pacrobust.results.score import Score


def export_file(
    request: Request, folder: Path, settings: ExportSettings, unknown: bool | Score
) -> tuple[Target, Export]:
    """Export the requested weights. If `unknown` is true, the run's own score says which images."""
    target = open_target(request)
    own = target.run.config["threat"]["norm"] if target.run else "linf"
    if target.config.threat.norm == "linf" != own and not request.sets("threat.radius"):
        raise InputError(
            f"The run's radius is in the norm {own}, and means something else in linf. Give one."
        )
    score = _stored_score(target) if unknown is True else unknown or None
    return target, write_export(target.snapshot, folder, settings, score)


def _stored_score(target: Target) -> Score:
    run, weights = target.run, target.request.weights or "last"
    if run is None:
        raise InputError(
            "Only a run's folder holds a score that says which images are unknown. For a file of "
            "weights, pass its Score to pacrobust.export_onnx as `unknown`."
        )
    score = run.evaluation.get(weights) or run.evaluation.get(score_name(run, weights))
    if score is None or score.epoch not in (None, target.snapshot.epoch):
        raise InputError(
            f"The run has no score of its weights '{weights}', so no image is known to be broken "
            "or verified. Add one with `pacrobust evaluate --save`."
        )
    if target.snapshot.splits.test.fingerprint() != run.provenance["fingerprints"]["test"]:
        raise InputError("The run was scored on other test images. Leave its dataset as it is.")
    return score
