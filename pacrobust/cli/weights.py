"""`pacrobust evaluate` and `pacrobust probe`."""

import itertools
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import attrs
import typer

from pacrobust.cli import flags
from pacrobust.cli.failures import explained
from pacrobust.config.check import CheckSettings
from pacrobust.config.layers import Override
from pacrobust.config.limits import check_limits
from pacrobust.config.norms import SYMBOLS
from pacrobust.config.settings import PrSettings
from pacrobust.config.structure import at_key, build
from pacrobust.config.tables import Table, merge, nest
from pacrobust.errors import InputError

if TYPE_CHECKING:
    from pacrobust.core.progress import Progress
    from pacrobust.loading.target import Target
    from pacrobust.results.score import Score

commands = typer.Typer()
log = logging.getLogger("pacrobust")

_DENSITY_STEPS = 80
_SHARED_KEYS = ("model", "dataset", "threat", "cuda.deterministic")
_EVALUATE_KEYS = (*_SHARED_KEYS, "evaluate.attacks", "evaluate.pr", "evaluate.train_size")
_TRAIN = "lr momentum weight_decay batch_size optimizer nesterov augment label_smoothing"
_PROBE = (
    "top batches noise_batches estimator tolerance statistics loss trace_vectors prior_std draws "
    "density density_starts start precision"
)
_PROBE_KEYS = (
    *_SHARED_KEYS,
    "method",
    *(f"train.{key}" for key in _TRAIN.split()),
    *(f"probe.{key}" for key in _PROBE.split()),
    "evaluate.validation",
)


def _text(flag: str, metavar: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(flag, metavar=metavar, help=text)
    return option


Source = Annotated[
    Path,
    typer.Argument(metavar="RUN|FILE", help="A run's folder, or a .pt, .pth or .safetensors file."),
]
Weights = Annotated[
    str | None,
    _text(
        "--weights",
        "NAME",
        "A run's checkpoint: last (default), best, epoch-99. Or a key in the file.",
    ),
]
Model = Annotated[
    str | None,
    _text("--model", "NAME", "A file's model: a name, module:function or file.py:function."),
]
Dataset = Annotated[str | None, _text("--dataset", "NAME", "The dataset, for a file of weights.")]
Normalization = Annotated[
    str | None,
    _text(
        "--normalization",
        "N",
        "The input normalisation of a file's weights: none, dataset, imagenet or MEAN/STD.",
    ),
]
Radius = Annotated[
    str | None, _text("--radius", "R", "The perturbation radius ε. Default: the run's, or 8/255.")
]
Norm = Annotated[
    str | None,
    _text("--norm", "|".join(SYMBOLS), "The threat's norm. Default: the run's, or linf."),
]
Set = Annotated[
    list[str] | None,
    _text("--set", "KEY=VALUE", "Override a setting, such as model.depth=34."),
]
Seed = Annotated[int | None, _text("--seed", "N", "The random seed. Default: the run's, or 0.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@commands.command()
@explained
def evaluate(
    source: Source,
    weights: Weights = None,
    model: Model = None,
    dataset: Dataset = None,
    normalization: Normalization = None,
    radius: Radius = None,
    norm: Norm = None,
    attack: Annotated[
        list[str] | None,
        _text(
            "--attack", "NAME", "A name or TOML table. Repeatable. Default: the run's, or PGD-20."
        ),
    ] = None,
    pr: Annotated[bool, typer.Option("--pr", help="Measure probabilistic robustness too.")] = False,
    set_: Set = None,
    data: flags.Data = None,
    device: flags.Device = "auto",
    seed: Seed = None,
    plugin: flags.Plugin = None,
    json: Json = False,
) -> None:
    """Measure clean and robust accuracy of a run's weights or your own."""
    attacks = [Override.parse(f"evaluate.attacks={each}").value for each in attack or ()]
    overrides = _overrides(model, dataset, radius, norm, {}, set_)
    overrides[:0] = [Override("evaluate.attacks", attacks)] if attacks else []
    from pacrobust.cli import documents
    from pacrobust.core.display import showing
    from pacrobust.loading.opening import open_target
    from pacrobust.loading.request import Request

    flags.load_plugins(plugin)
    request = Request(source, weights, normalization, overrides, data, device, seed)
    request.check_keys(_EVALUATE_KEYS, "evaluate")
    with showing() as progress:
        target = open_target(request, progress)
        with_pr = pr or bool(request.sets("evaluate.pr"))
        score = _score(target, progress, json, attacks=True, pr=with_pr)
        for warning in score.warnings:
            log.warning("%s", warning)
    if json:
        print(documents.to_json(documents.score_document(target, score)))
    elif score.attacks or score.pr:
        score.warnings = []
        print(f"\n{score}")


@commands.command()
@explained
def probe(
    source: Source,
    weights: Weights = None,
    model: Model = None,
    dataset: Dataset = None,
    normalization: Normalization = None,
    radius: Radius = None,
    norm: Norm = None,
    method: Annotated[
        str | None,
        _text(
            "--method", "NAME", "The method whose loss is probed. Default: the run's, or pgd-at."
        ),
    ] = None,
    lr: Annotated[
        str | None,
        _text("--lr", "RATE", "The learning rate for σ². Default: the run's at that epoch."),
    ] = None,
    top: Annotated[
        str | None, _text("--top", "K", "How many Hessian eigenvalues. Default: the run's, or 20.")
    ] = None,
    density: Annotated[
        bool, typer.Option("--density", help="Also estimate the Hessian's spectral density.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Run SGD on a copy, and compare its variance with σ².")
    ] = False,
    out: Annotated[
        Path | None, _text("--out", "DIR", "A new folder for the JSON and the figures.")
    ] = None,
    set_: Set = None,
    data: flags.Data = None,
    device: flags.Device = "auto",
    seed: Seed = None,
    plugin: flags.Plugin = None,
    json: Json = False,
) -> None:
    """Measure Hessian eigenvalues, gradient noise and SGD's posterior variance σ²."""
    own = {"method": method, "train.lr": lr, "probe.top": top}
    own["probe.density"] = str(_DENSITY_STEPS) if density else None
    overrides, checking = _take_check(_overrides(model, dataset, radius, norm, own, set_), check)
    from pacrobust.cli import documents, probe_files
    from pacrobust.core.display import showing
    from pacrobust.curvature.layers import with_layers
    from pacrobust.loading.opening import open_target
    from pacrobust.loading.request import Request
    from pacrobust.measuring.probes import convergence_warnings, probe_snapshot
    from pacrobust.posterior_check.procedure import check_posterior, require_checkable

    flags.load_plugins(plugin)
    request = Request(source, weights, normalization, overrides, data, device, seed)
    request.check_keys(_PROBE_KEYS, "probe")
    with showing() as progress:
        target = open_target(request, progress)
        if target.run is None and not request.sets("train.lr"):
            raise InputError(
                "σ² depends on the learning rate at these weights, which a file does not show. "
                "Add --lr."
            )
        if out:
            probe_files.claim(out)
        clean = _score(target, progress, json, attacks=False, pr=False)
        snapshot, training = target.snapshot, target.snapshot.training
        # `every` = 0 in a run means no probes, and skips the check of the sample sizes.
        settings = attrs.evolve(target.config.probe, every=1)
        if checking:
            require_checkable(training.dynamics, settings)
        _say(conditions := _conditions(target), json)
        for warning in training.warnings:
            log.warning("%s", warning)
        with target.kernels():
            first = probe_snapshot(snapshot, settings, progress)
            found = with_layers(first)
            for warning in (unconverged := convergence_warnings(found)):
                log.warning("%s", warning)
            if checking:  # it is slow, so the probe is shown first
                _say(f"\n{found}\n", json)
                done = check_posterior(first, snapshot, settings, checking, progress)
                found = attrs.evolve(found, check=done)
    warnings = [*clean.warnings, *training.warnings, *unconverged, *found.notes]
    document = documents.probe_document(target, clean, found, warnings)
    text = documents.to_json(document)
    print(text if json else found.check or f"\n{found}", flush=True)
    if out:
        about = "; ".join(f"{target}\n{conditions}".splitlines())
        written = probe_files.save_probe(out, found, text, about)
        typer.echo(f"Wrote {', '.join(path.name for path in written)} to {out}", err=True)


def _take_check(
    overrides: list[Override], wanted: bool
) -> tuple[list[Override], CheckSettings | None]:
    """Part the keys of a run from those of the check, and return the check's settings."""
    own = [each for each in overrides if each.key.partition(".")[0] == "check"]
    if own and not wanted:
        raise InputError(f"{own[0].key} is a key of the posterior check. Add --check.")
    table: Table = {"check": {}}
    for each in own:
        table = merge(table, nest(each.key, each.value))
    with at_key("check"):
        settings = build(CheckSettings, table["check"]) if wanted else None
    check_limits(settings, "check")
    return [each for each in overrides if each not in own], settings


def _overrides(
    model: str | None,
    dataset: str | None,
    radius: str | None,
    norm: str | None,
    more: dict[str, str | None],
    settings: list[str] | None,
) -> list[Override]:
    """Turn the flags into the `--set`s that they stand for, which come before the user's own."""
    named = {"model": model, "dataset": dataset, "threat.norm": norm, "threat.radius": radius}
    texts = [f"{key}={value}" for key, value in (named | more).items() if value is not None]
    flagged, own = ([Override.parse(text) for text in each] for each in (texts, settings or ()))
    for flag, setting in itertools.product(flagged, own):
        if flag.key == setting.key and flag.value != setting.value:
            message = f"warning: --set {setting.key} replaces the value of its flag, {flag.value}."
            typer.echo(message, err=True)
    return [*flagged, *own]


def _score(
    target: "Target", progress: "Progress", json: bool, *, attacks: bool, pr: bool
) -> "Score":
    """Score a target, and show its clean accuracy before the slow attacks begin."""
    from pacrobust.core.splits import sample
    from pacrobust.measuring.scores import score_snapshot

    def announce(clean: "Score") -> None:
        _say(f"{target}\nclean accuracy {clean.clean.accuracy}", json)
        for warning in clean.warnings:
            log.warning("%s", warning)

    asked = target.config.evaluate
    settings = attrs.evolve(
        asked, attacks=asked.attacks if attacks else (), pr=asked.pr if pr else PrSettings(draws=0)
    )
    sample(target.snapshot.splits.test, settings.pr.size, "evaluate.pr.size")
    with target.kernels():
        return score_snapshot(target.snapshot, settings, progress, after_clean=announce)


def _conditions(target: "Target") -> str:
    from pacrobust.config.describe import name_of
    from pacrobust.results.score import describe_threat

    config, dynamics = target.config, target.snapshot.training.dynamics
    loss = name_of(config.method) if config.probe.loss == "method" else "cross-entropy under PGD-10"
    return (
        f"loss: {loss} at {describe_threat(config.threat.norm, config.threat.radius)}, "
        f"{config.probe.statistics} statistics, augmentation: "
        f"{' '.join(config.train.augment or ['none'])}\n"
        f"{config.train.optimizer}: rate {dynamics.lr:.4g}, momentum {dynamics.momentum:g}, weight "
        f"decay {config.train.weight_decay:g}, batches of {config.train.batch_size}"
    )


def _say(text: str, json: bool) -> None:
    """Show a result at once. Beside JSON it goes to stderr, so that stdout stays one document."""
    if json:
        log.info("%s", text)
    else:
        print(text, flush=True)
