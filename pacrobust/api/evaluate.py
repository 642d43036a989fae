"""`pacrobust.evaluate`: the robustness of a user's model."""

import warnings
from collections.abc import Mapping, Sequence

import torch
from torch import nn

from pacrobust.config.limits import check_limits
from pacrobust.config.norms import NormName
from pacrobust.config.settings import EvaluateSettings
from pacrobust.config.structure import build
from pacrobust.core.interfaces import Attack
from pacrobust.core.progress import Progress
from pacrobust.core.splits import sample
from pacrobust.core.threat import Threat
from pacrobust.errors import RobustnessWarning
from pacrobust.loading.examples import UserData, read_examples
from pacrobust.loading.module import adopt, with_gradients
from pacrobust.loading.own_settings import Named, OwnSettings, method_for
from pacrobust.measuring.scores import score_snapshot
from pacrobust.results.score import Score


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
    """
    threat = build(Threat, {"norm": norm, "radius": radius})
    table: dict[str, object] = {"pr": {"draws": 0} if pr is None else pr}
    settings = build(EvaluateSettings, table | ({} if attacks is None else {"attacks": attacks}))
    check_limits(settings, "evaluate")
    with with_gradients():
        examples = read_examples(data)
        sample(examples.split, settings.pr.size, "pr.size")
        adopted = adopt(model, examples, device)
        own = OwnSettings(threat=threat, method=method_for(None, threat), seed=seed)
        snapshot = adopted.snapshot(adopted.splits(test=examples.split), own)
        score = score_snapshot(snapshot, settings, Progress())
    for text in score.warnings:
        warnings.warn(text, RobustnessWarning, stacklevel=2)
    return score
