"""`pacrobust evaluate`."""

import functools
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import attrs
import typer

from pacrobust.cli import flags, targets
from pacrobust.cli.failures import explained
from pacrobust.cli.targets import text
from pacrobust.config.layers import Override
from pacrobust.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from pacrobust.api.evaluate_files import Evaluation, Scored
    from pacrobust.results.score import Score

commands = typer.Typer()
log = logging.getLogger("pacrobust")

_OWN_KEYS = (
    "attacks",
    "threats",
    "verifiers",
    "curve",
    "corruptions",
    "examples",
    "pr",
    "train_size",
)
_KEYS = (*targets.SHARED_KEYS, *(f"evaluate.{key}" for key in _OWN_KEYS))


@commands.command()
@explained
def evaluate(
    source: targets.Source,
    weights: targets.Weights = None,
    model: targets.Model = None,
    dataset: targets.Dataset = None,
    normalization: targets.Normalization = None,
    radius: targets.Radius = None,
    norm: targets.Norm = None,
    threat: Annotated[
        list[str] | None,
        text("--threat", "NORM:R", "A further threat, such as l2:0.5. Repeatable."),
    ] = None,
    attack: Annotated[
        list[str] | None,
        text(
            "--attack", "NAME", "A name or TOML table. Repeatable. Default: the run's, or PGD-20."
        ),
    ] = None,
    verifier: Annotated[
        list[str] | None,
        text(
            "--verifier",
            "NAME",
            "Prove robustness too: a name, such as crown, or a TOML table. Repeatable.",
        ),
    ] = None,
    curve: Annotated[
        bool, typer.Option("--curve", help="Find each image's smallest adversarial distance.")
    ] = False,
    corruption: Annotated[
        list[str] | None,
        text(
            "--corruption", "NAME", "Also score under a corruption, such as cifar10-c. Repeatable."
        ),
    ] = None,
    pr: Annotated[bool, typer.Option("--pr", help="Measure probabilistic robustness too.")] = False,
    save: Annotated[
        bool,
        typer.Option(
            "--save",
            help="Keep the results for the report. It takes a folder of runs too, and scores best "
            "and last unless --weights names one.",
        ),
    ] = False,
    out: Annotated[
        Path | None,
        text("--out", "DIR", f"Save a file's results in this folder. Default: {targets.SAVED}."),
    ] = None,
    name: targets.Name = None,
    set_: targets.Set = None,
    data: flags.Data = None,
    device: flags.Device = "auto",
    seed: targets.Seed = None,
    plugin: flags.Plugin = None,
    json: targets.Json = False,
) -> None:
    """Measure clean and robust accuracy of a run's weights or your own."""
    lists = {"attacks": attack, "threats": threat, "verifiers": verifier, "corruptions": corruption}
    overrides = [_listed(f"evaluate.{key}", items) for key, items in lists.items() if items]
    more = {"evaluate.curve": "true" if curve else None}
    overrides += targets.overrides(model, dataset, radius, norm, more, set_)
    from pacrobust.api.evaluate_files import Evaluation
    from pacrobust.cli import documents
    from pacrobust.core.display import showing
    from pacrobust.loading.request import Request

    flags.load_plugins(plugin)
    request = Request(source, weights, normalization, overrides, data, device, seed)
    request.check_keys(_KEYS, "evaluate")
    saving, found = save or out is not None, []
    if not saving and (name is not None or request.sets("evaluate.examples")):
        unused = "evaluate.examples" if name is None else "--name"
        raise InputError(f"{unused} is for results that are saved. Add --save.")
    with showing() as progress:
        announce = functools.partial(targets.announce, json=json)
        job = Evaluation(request=request, with_pr=pr, progress=progress, announce=announce)
        for target, score in _saved(job, out, name) if saving else [job.unsaved()]:
            _show(score, json)
            if json:
                found.append(documents.score_document(target, score))
    if json:
        print(documents.to_json(found if saving else found[0]))


def _listed(key: str, items: list[str]) -> Override:
    return Override(key, [Override.parse(f"{key}={each}").value for each in items])


def _saved(job: "Evaluation", out: Path | None, name: str | None) -> "Iterator[Scored]":
    from pacrobust.loading.opening import is_weights_file

    place = job.request.path
    if is_weights_file(place):
        place = out or targets.SAVED
        yield job.into_folder(place, name)
    elif out is not None or name is not None:
        raise InputError("A run's results stay in its own folder. Use --save alone.")
    else:
        yield from job.into_runs()
        place = place.parent if place.expanduser().is_file() else place
    log.info("Saved. To see it: pacrobust report %s", place)


def _show(score: "Score", json: bool) -> None:
    for warning in score.warnings:
        log.warning("%s", warning)
    tested = any(s.attacks or s.verifiers or s.smoothing for s in score.by_threat.values())
    if not json and (tested or score.pr or score.curves or score.corruptions):
        print(f"\n{attrs.evolve(score, warnings=[])}", flush=True)
