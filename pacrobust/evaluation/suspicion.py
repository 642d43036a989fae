"""Warnings that a final score's robust accuracy is too high, as under gradient masking."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from pacrobust import registry
from pacrobust.core.source import SplitSource
from pacrobust.core.threat import Threat
from pacrobust.evaluation import remedies
from pacrobust.evaluation.gradient_signs import gradient_signs
from pacrobust.evaluation.judge import AVERAGING, Judge
from pacrobust.evaluation.passes import BATCH_SIZE, trial_images
from pacrobust.evaluation.rivals import Survivors
from pacrobust.results.attacks import GIVES_LOSS
from pacrobust.results.outcomes import Outcome


def suspicions(
    judge: Judge, test: SplitSource, threat: Threat, attacked: Mapping[str, Outcome]
) -> list[str]:
    """Return a warning for each sign of gradient masking on a sample of the test images."""
    if threat.radius == 0 or not attacked:
        return []

    def look() -> list[str]:
        with judge.scoring("suspicion"):
            return [
                *_randomness(judge, test, attacked),
                *_masking(judge, test, threat, attacked),
                *_probabilities(judge, test),
                *_caveats(judge, trial_images(test), attacked),
            ]

    return list(dict.fromkeys(judge.within_memory(test, look)))


def _masking(
    judge: Judge, test: SplitSource, threat: Threat, attacked: Mapping[str, Outcome]
) -> Iterator[str]:
    """Only images that survived can make the figure too high, so only they are looked at."""
    survivors = Survivors.of(judge, test, threat, list(attacked.values()))
    if survivors is None:
        return
    signs = list(gradient_signs(judge, next(survivors.sample.in_order(BATCH_SIZE)), threat))
    if strong := [label for label, each in attacked.items() if not remedies.is_baseline(each)]:
        signs += survivors.stronger_rivals(" and ".join(strong))
    if signs:
        yield " ".join([*signs, remedies.advice(attacked.values())])


def _randomness(judge: Judge, test: SplitSource, attacked: Mapping[str, Outcome]) -> Iterator[str]:
    if not judge.is_random(test):
        return
    default = registry.create("attack", AVERAGING).draws
    most = max(
        next((t["draws"] for t in remedies.layers_of(each) if t.get("name") == AVERAGING), default)
        for each in attacked.values()
    )
    yield (
        "The model answers differently on the same input, so accuracy is an expectation: attacks "
        "saw its mean over several draws, and their points were scored on fresh ones. If that is "
        "not meant, look for dropout that stays on in eval mode. If it is, check that robust "
        f"accuracy holds when `{AVERAGING}` has more than {most} draws."
    )


def _probabilities(judge: Judge, test: SplitSource) -> Iterator[str]:
    positions = np.unique(np.linspace(0, len(test) - 1, BATCH_SIZE // 4).astype(np.int64))
    with torch.no_grad():
        outputs = judge.pieces(judge.network)(test.at(torch.from_numpy(positions)).images)
    if outputs.min() >= 0 and (outputs.sum(1) - 1).abs().max() < 1e-2:
        yield (
            "The model returns probabilities, not logits. Every loss then applies a second "
            "softmax, and gradients vanish where the first saturates, so losses are wrong and "
            "robust accuracy is probably too high. Remove the model's final softmax."
        )


def _caveats(judge: Judge, images: Tensor, attacked: Mapping[str, Outcome]) -> Iterator[str]:
    """Ask the attacks that look inside the model. What they see does not depend on their base."""
    for outcome in attacked.values():
        for table in remedies.layers_of(outcome):
            if getattr(remedies.class_of(table), "needs_layers", False):
                options = {k: v for k, v in table.items() if k not in ("name", "base", GIVES_LOSS)}
                attack = registry.create("attack", table["name"], **options)
                yield from attack.caveats(judge.network, images)
