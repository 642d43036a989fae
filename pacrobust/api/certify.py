"""`pacrobust.certify`: a certificate for a user's own model and data."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, Literal

import attrs
import numpy as np
import torch
from torch import nn

from pacrobust.certificates.certified import Certified
from pacrobust.certificates.journal import Journal
from pacrobust.certificates.priors import forget
from pacrobust.certificates.procedure import issue, name_outside_runs
from pacrobust.certificates.standalone import plain_setups, prior_recipe, usual_method
from pacrobust.certificates.task import CertificateTask
from pacrobust.config.certify import CertifySettings
from pacrobust.config.limits import check_limits
from pacrobust.config.norms import NormName
from pacrobust.config.structure import build
from pacrobust.core.copying import private_copy, unwrapped
from pacrobust.core.data import Spec, Split
from pacrobust.core.snapshot import Snapshot
from pacrobust.core.splits import check_split
from pacrobust.core.streams import Streams
from pacrobust.core.threat import Threat
from pacrobust.errors import InputError, RobustnessWarning
from pacrobust.loading.examples import Examples, UserData, read_examples
from pacrobust.loading.module import Adopted, adopt, with_gradients
from pacrobust.loading.own_settings import OwnSettings
from pacrobust.runs.imported import Imported
from pacrobust.suites.attack_checks import check_certificate_attacks

_OF_RUNS = ("alone", "grey", "images", "weights")


def certify(
    model: nn.Module,
    data: UserData,
    *,
    radius: float,
    norm: NormName = "linf",
    prior: Literal["initial", "trained", "given"] | None = None,
    prior_data: UserData | None = None,
    test_data: UserData | None = None,
    train: Mapping[str, object] | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    out: str | os.PathLike[str] | None = None,
    name: str | None = None,
    dataset: str = "own data",
    **options: Any,
) -> Certified:
    """Train a randomised copy of a model against the PAC-Bayes-kl bound, and certify its error.

    The loss is the error under random noise, with `attack="pgd"` that under an attack, and with
    `verifier="ibp"` that in the worst case. Print the result for the sentence that it guarantees.
    The model itself stays as it is.

    Args:
        model: From images in [0, 1] to logits. Any constant in it must be chosen without `data`.
        data: An independent sample: (images, labels), a Dataset or a DataLoader.
        radius: The radius of the perturbations.
        norm: Its norm.
        prior: "initial" discards the model's weights for a random initialisation, and "trained"
            goes on to train that on a share of `data`. "given" keeps the weights. The default is
            "given" with `prior_data` or `unseen=True`, and otherwise "initial".
        prior_data: All the images that the given weights were trained or chosen on. They are
            refused if `data` holds the same ones.
        test_data: Images on which to show the randomised network's error beside the bound.
        train: Keys of a suite's `train` table, for a "trained" prior.
        seed: The seed of all randomness.
        device: The default is the model's own.
        out: Save the certificate in this folder of runs, for `pacrobust report`.
        name: The model's name there. The default is its class's.
        dataset: The data's name there.
        **options: Keys of a suite's `certify` table, such as `verifier`, `method` and `epochs`.
    """
    vouched = prior_data is not None or options.get("unseen")
    settings = _settings(options | {"prior": prior or ("given" if vouched else "initial")})
    _check_prior(settings, prior_data, train)
    if name is not None and out is None:
        raise InputError("name is for results that are saved. Add out, or remove it.")
    threat, examples = build(Threat, {"norm": norm, "radius": radius}), read_examples(data)
    with with_gradients():
        adopted, provisos = _start(model, examples, settings, seed, device)
        network, spec = adopted.network, adopted.spec
        seen = {}
        if prior_data is not None:
            seen["prior_data"] = _read_like(prior_data, spec, "prior_data")
            provisos = ["the given weights saw only prior_data"]
        recipe = prior_recipe(train or {}, network.device)
        task = CertificateTask(
            settings=settings,
            method=settings.method or usual_method(settings, threat, recipe),
            threat=threat,
            train=recipe,
            spec=spec,
            streams=Streams(seed, network.device),
            setup=plain_setups(spec, network.device),
            model=type(unwrapped(model)).__name__,
            images=examples.split,
            test=None if test_data is None else _read_like(test_data, spec, "test_data"),
            seen=seen.copy,
            provisos=tuple(provisos),
            start_name="the given weights" if vouched else "a random initialisation",
            environment={"torch": str(torch.__version__), "device": network.device.type},
        )
        check_certificate_attacks(task)
        title = name_outside_runs(task, network)
        if out is None:
            return issue(task, network, title, Journal())
        imported = Imported.of_module(
            model, _as_given(model, examples, task, device), out, name, dataset
        )
        with imported.amending() as run:
            certified = issue(task, network, title, Journal())
            certified.save(imported.folder)
            run.certificates[title] = certified.record()
        return certified


def _as_given(
    model: nn.Module, examples: Examples, task: CertificateTask, device: str | torch.device | None
) -> Snapshot:
    """Return the model as `evaluate` sees it, so that both save to one folder."""
    adopted = adopt(model, examples, device)
    own = OwnSettings(threat=task.threat, method=task.method, seed=task.streams.seed)
    return adopted.snapshot(adopted.splits(train=task.images), own)


def _settings(options: dict[str, Any]) -> CertifySettings:
    if misplaced := [key for key in _OF_RUNS if key in options]:
        raise InputError(f"'{misplaced[0]}' is an option of a suite's runs alone. Remove it.")
    loss = "verified" if "verifier" in options else "attack" if "attack" in options else "pr"
    settings = build(CertifySettings, {"loss": loss} | options)
    check_limits(settings, "certify")
    if not settings.wanted:
        raise InputError('loss must be "pr", "attack" or "verified".')
    if unused := [key for key in settings.unused if key in options]:
        raise InputError(f'The loss "{settings.loss}" has no use for {unused[0]}. Remove one.')
    return settings


def _check_prior(settings: CertifySettings, prior_data: object, train: object) -> None:
    vouched = prior_data is not None or settings.unseen
    if settings.prior == "given" and not vouched:
        raise InputError(
            "Given weights may be the prior only if they never saw the images to certify. Pass the "
            "images that they did see as prior_data, or vouch for it with unseen=True."
        )
    if settings.prior != "given" and vouched:
        raise InputError(
            f'prior="{settings.prior}" discards the model\'s weights, which prior_data and unseen '
            'are about. Use prior="given".'
        )
    if train is not None and settings.prior != "trained":
        raise InputError('train is the recipe of prior="trained". Remove it, or use that prior.')


def _start(
    model: nn.Module,
    examples: Examples,
    settings: CertifySettings,
    seed: int,
    device: str | torch.device | None,
) -> tuple[Adopted, list[str]]:
    """Return a float32 copy of the model at the prior's start, and what is taken on trust."""
    # Adopting decides how to read the model's output, and must do so without the certified images.
    noise = np.random.default_rng(0).random((8, *examples.split.shape), np.float32)
    trial = attrs.evolve(examples, split=Split(noise, np.zeros(len(noise), np.int64)))
    place = adopt(model, trial, device).network.device
    module, provisos = private_copy(model).float().cpu(), []
    if settings.prior == "given":
        provisos.append("the given weights never saw these images")
    elif kept := forget(module, Streams(seed, torch.device("cpu"))):
        named = ", ".join(kept[:3]) + (f" and {len(kept) - 3} more" if len(kept) > 3 else "")
        provisos.append(f"its constants ({named}) were not fitted to these images")
    adopted = adopt(module, trial, place)
    adopted.check_labels(examples.split)
    for warning in adopted.warnings:
        warnings.warn(warning, RobustnessWarning, stacklevel=3)
    return adopted, provisos


def _read_like(data: UserData, spec: Spec, name: str) -> Split:
    examples = read_examples(data, training=name == "prior_data")
    if examples.augmented and name == "prior_data":
        raise InputError(
            "prior_data has a random transform, so its images cannot be compared with those to "
            "certify. Pass it with the same transform as the data."
        )
    check_split(examples.split, spec, name)
    return examples.split
