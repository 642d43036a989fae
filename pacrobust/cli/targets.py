"""The flags and the printing that the commands on a run's or a file's weights share."""

import itertools
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pacrobust.config.layers import Override
from pacrobust.config.norms import SYMBOLS

if TYPE_CHECKING:
    from pacrobust.loading.target import Target
    from pacrobust.results.score import Score

log = logging.getLogger("pacrobust")

SHARED_KEYS = ("model", "dataset", "threat", "cuda.deterministic")
SAVED = Path("runs/imported")
"""Where the results of a file of weights go by default."""


def text(flag: str, metavar: str, about: str) -> typer.models.OptionInfo:
    """Declare a flag that takes a value."""
    option: typer.models.OptionInfo = typer.Option(flag, metavar=metavar, help=about)
    return option


Source = Annotated[
    Path,
    typer.Argument(metavar="RUN|FILE", help="A run's folder, or a .pt, .pth or .safetensors file."),
]
Weights = Annotated[
    str | None,
    text(
        "--weights",
        "NAME",
        "A run's checkpoint: last (default), best, epoch-99. Or a key in the file.",
    ),
]
Model = Annotated[
    str | None,
    text("--model", "NAME", "A file's model: a name, module:function or file.py:function."),
]
Dataset = Annotated[str | None, text("--dataset", "NAME", "The dataset, for a file of weights.")]
Normalization = Annotated[
    str | None,
    text(
        "--normalization",
        "N",
        "The input normalisation of a file's weights: none, dataset, imagenet or MEAN/STD.",
    ),
]
Radius = Annotated[
    str | None, text("--radius", "R", "The perturbation radius ε. Default: the run's, or 8/255.")
]
Norm = Annotated[
    str | None,
    text("--norm", "|".join(SYMBOLS), "The threat's norm. Default: the run's, or linf."),
]
Set = Annotated[
    list[str] | None,
    text("--set", "KEY=VALUE", "Override a setting, such as model.depth=34."),
]
Seed = Annotated[int | None, text("--seed", "N", "The random seed. Default: the run's, or 0.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Name = Annotated[
    str | None, text("--name", "NAME", "A saved file's name in reports. Default: the file's.")
]


def overrides(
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


def announce(target: "Target", score: "Score", json: bool) -> None:
    """Show the clean accuracy before the slow work begins."""
    say(f"{target}\nclean accuracy {score.clean.accuracy}", json)
    for warning in score.warnings:
        log.warning("%s", warning)


def say(text: str, json: bool) -> None:
    """Show a result at once. Beside JSON it goes to stderr, so that stdout stays one document."""
    if json:
        log.info("%s", text)
    else:
        print(text, flush=True)
