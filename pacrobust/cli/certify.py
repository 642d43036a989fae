"""`pacrobust certify`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from pacrobust.cli import flags, targets
from pacrobust.cli.failures import explained
from pacrobust.cli.targets import text
from pacrobust.config.layers import Override
from pacrobust.errors import InputError

commands = typer.Typer()

_OF_FILES = ("model", "dataset")
_TRAINED_ON = (
    "A prior must not have seen the certified images, and a file does not show what it saw. Add:\n"
    "  --trained-on train   the dataset's training split; its test images are certified\n"
    "  --trained-on other   none of the dataset; its training images are certified"
)


@commands.command()
@explained
def certify(
    source: Annotated[
        Path,
        typer.Argument(metavar="DIR|FILE", help="A run's folder, a folder of runs, or weights."),
    ],
    attack: Annotated[
        str | None,
        text(
            "--attack", "NAME", "Certify the error under this attack. Default: under random noise."
        ),
    ] = None,
    verifier: Annotated[
        str | None,
        text(
            "--verifier", "NAME", "Certify the worst case by this verifier, which --attack audits."
        ),
    ] = None,
    radius: targets.Radius = None,
    norm: targets.Norm = None,
    prior: Annotated[
        str | None,
        text("--prior", "initial|trained|given", "The prior's mean, for a run. Default: initial."),
    ] = None,
    weights: Annotated[
        str | None,
        text("--weights", "NAME", "The checkpoint to use as the prior, or a key in the file."),
    ] = None,
    method: Annotated[
        str | None,
        text("--method", "NAME", "The method that trains the posterior. Default: the run's."),
    ] = None,
    set_: Annotated[
        list[str] | None,
        text("--set", "KEY=VALUE", "A key of the `certify` table, or of a file's model or data."),
    ] = None,
    model: targets.Model = None,
    dataset: targets.Dataset = None,
    normalization: targets.Normalization = None,
    trained_on: Annotated[
        str | None,
        text("--trained-on", "train|other", "The data that a file's weights were trained on."),
    ] = None,
    out: Annotated[
        Path | None,
        text(
            "--out",
            "DIR",
            f"A folder for a file's certificate. Default: certificates, or {targets.SAVED} with "
            "--save.",
        ),
    ] = None,
    save: Annotated[
        bool,
        typer.Option("--save", help="Keep a file's certificate for the report, as a run's is."),
    ] = False,
    name: targets.Name = None,
    seed: Annotated[
        int | None, text("--seed", "N", "The random seed, for a file. Default: 0.")
    ] = None,
    data: flags.Data = None,
    device: flags.Device = "auto",
    plugin: flags.Plugin = None,
) -> None:
    """Train a randomised network against the PAC-Bayes-kl bound, and certify its error."""
    source = source.expanduser()
    is_file = source.is_file() and source.name != "results.h5"
    loss = "verified" if verifier else attack and "attack"
    named = {"loss": loss, "attack": attack, "verifier": verifier, "radius": radius, "norm": norm}
    named |= {"method": method, "model": model, "dataset": dataset, "prior": prior}
    if is_file:
        named = _file_defaults(trained_on) | {k: v for k, v in named.items() if v is not None}
    elif weights:
        named |= {"prior": prior or "given", "weights": weights}
    texts = [f"{key}={value}" for key, value in named.items() if value is not None]
    overrides = [_placed(Override.parse(text)) for text in (*texts, *(set_ or ()))]
    if is_file and [each.key for each in overrides].count("certify.unseen") > 1:
        raise InputError("For a file, --trained-on says what it has seen. Remove --set unseen.")
    if not is_file:
        more = {"normalization": normalization, "trained-on": trained_on, "out": out, "seed": seed}
        _check_for_runs(overrides, more | {"name": name})
    if name is not None and not save:
        raise InputError("--name is for results that are saved. Add --save.")
    from pacrobust.api.certify_file import certify_file
    from pacrobust.api.certify_runs import certify_runs
    from pacrobust.assembly.datasets import DatasetCache, data_folder
    from pacrobust.core.device import select
    from pacrobust.core.display import showing
    from pacrobust.loading.request import Request
    from pacrobust.results.loading import run_folders
    from pacrobust.results.run import describe_certificates

    flags.load_plugins(plugin)
    with showing() as progress:
        if is_file:
            request = Request(source, weights, normalization, overrides, data, device, seed)
            out = out or (targets.SAVED if save else Path("certificates"))
            certified, path = certify_file(request, out, progress, save=save, name=name)
            said = f"{certified}\n  Its networks and inputs are in {path}."
        else:
            datasets = DatasetCache(data_folder(data))
            made = certify_runs(run_folders(source), overrides, datasets, select(device), progress)
            said = "\n\n".join(describe_certificates([run], only=each) for run, each in made)
    print(said)


def _file_defaults(trained_on: str | None) -> dict[str, str | None]:
    if trained_on not in ("train", "other"):
        raise InputError(_TRAINED_ON)
    return {"loss": "pr", "prior": "given", "unseen": str(trained_on == "other").lower()}


def _placed(override: Override) -> Override:
    """Put a key into the `certify` table, unless it describes a file's model or data."""
    if override.key.partition(".")[0] in (*_OF_FILES, "certify"):
        return override
    return Override(f"certify.{override.key}", override.value)


def _check_for_runs(overrides: list[Override], of_file: Mapping[str, object]) -> None:
    misplaced = [each.key for each in overrides if each.key.partition(".")[0] in _OF_FILES]
    misplaced += [f"--{flag}" for flag, value in of_file.items() if value is not None]
    if misplaced:
        raise InputError(
            f"{misplaced[0]} is for a file of weights; a run knows its own. Remove it."
        )
