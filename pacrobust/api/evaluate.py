"""`pacrobust.evaluate`: the robustness of a user's model."""

import os
import warnings
from collections.abc import Mapping, Sequence

import torch
from torch import nn

from pacrobust.config.limits import check_limits
from pacrobust.config.norms import NormName
from pacrobust.config.settings import EvaluateSettings, ThreatSettings
from pacrobust.config.structure import build
from pacrobust.core.corruption import Corruption
from pacrobust.core.interfaces import Attack
from pacrobust.core.progress import Progress
from pacrobust.core.splits import sample
from pacrobust.core.threat import Threat
from pacrobust.core.verifier import Verifier
from pacrobust.errors import InputError, RobustnessWarning
from pacrobust.loading.examples import UserData, read_examples
from pacrobust.loading.module import adopt, with_gradients
from pacrobust.loading.own_settings import Named, OwnSettings, method_for
from pacrobust.measuring.scores import score_snapshot
from pacrobust.results.score import Score
from pacrobust.runs.imported import Imported
from pacrobust.suites.attack_checks import check_scoring


def evaluate(
    model: nn.Module,
    data: UserData,
    *,
    radius: float | str,
    norm: NormName = "linf",
    attacks: Sequence[Attack | Named] | Attack | Named | None = None,
    pr: Mapping[str, object] | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    threats: Sequence[ThreatSettings | Named] | ThreatSettings | Named = (),
    curve: bool = False,
    corruptions: Sequence[Corruption | Named] | Corruption | Named = (),
    examples: int | None = None,
    out: str | os.PathLike[str] | None = None,
    name: str | None = None,
    dataset: str = "own data",
    verifier: Sequence[Verifier | Named] | Verifier | Named | None = None,
) -> Score:
    """Score a copy of a model in eval mode, clean and under each attack.

    A sign that the figures look better than the model is raises a `RobustnessWarning`, and is
    kept in the score's `warnings`.

    Args:
        model: From images in [0, 1] to logits. Any normalisation belongs inside it.
        data: (images, labels), a Dataset or a DataLoader. Outcomes keep the dataset's order.
        radius: The largest perturbation, such as `8 / 255`.
        norm: The norm of the radius.
        attacks: Attacks, their names or their tables. The default is PGD with 20 steps.
        pr: The keys of a suite's `evaluate.pr`, to measure probabilistic robustness too. `{}`
            takes their defaults.
        seed: Seeds the attacks. The global generators are left as they were.
        device: Where the copy runs. The default is where the model is.
        threats: Further threats for the same attacks, such as `["l2:0.5"]` or
            `[{"norm": "l2", "radius": 0.5}]`. The score has them as `threats`, and their `union`.
        curve: Find each image's smallest adversarial distance, in the norm of each threat.
        corruptions: Corruptions, their names or their tables.
        examples: How many adversarial examples to keep. The default is 6 with `out`, else none.
        out: Save the score in this folder of runs, for `pacrobust report`. What it already holds
            of this model is kept and returned too, and not measured again.
        name: The model's name there. The default is its class's.
        dataset: The data's name there.
        verifier: A verifier, its name or its table, or a list of them. The score then has
            `verified`, `verified_accuracy` and `bracket`; or for smoothing, `smoothing`.
    """
    threat = build(Threat, {"norm": norm, "radius": radius})
    table: dict[str, object] = {"pr": {"draws": 0} if pr is None else pr}
    table |= {"threats": threats, "curve": curve, "corruptions": corruptions}
    table["verifiers"] = () if verifier is None else verifier
    if examples is not None or out is None:
        table["examples"] = examples or 0
    if name is not None and out is None:
        raise InputError("name is for results that are saved. Add out, or remove it.")
    settings = build(EvaluateSettings, table | ({} if attacks is None else {"attacks": attacks}))
    check_limits(settings, "evaluate")
    with with_gradients():
        test = read_examples(data)
        sample(test.split, settings.pr.size, "pr.size")
        adopted = adopt(model, test, device)
        own = OwnSettings(threat=threat, method=method_for(None, threat), seed=seed)
        snapshot = adopted.snapshot(adopted.splits(test=test.split), own)
        if out is None:
            check_scoring(settings, threat, snapshot.splits)
            score = score_snapshot(snapshot, settings, Progress())
        else:
            imported = Imported.of_module(model, snapshot, out, name, dataset)
            check_scoring(settings, threat, snapshot.splits, imported.stored_score())
            score = imported.add_score(snapshot, settings, Progress())
    for text in score.warnings:
        warnings.warn(text, RobustnessWarning, stacklevel=2)
    return score
