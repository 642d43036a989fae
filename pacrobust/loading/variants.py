"""Telling apart models that take the same weights, by which of them the weights work in."""

import typing
from collections.abc import Callable, Collection

import attrs
import numpy as np
import scipy

from pacrobust.config.structure import fields_of
from pacrobust.core.data import Split
from pacrobust.core.interfaces import Model
from pacrobust.core.network import Network
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import sample
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError
from pacrobust.evaluation.judge import Judge
from pacrobust.results.outcomes import Flags

_IMAGES = 256


def check_hidden_options(
    model: Model, stated: Collection[str], load: Callable[[Model], Network], split: Split
) -> list[str]:
    """Try each choice of each hidden option on clean images, and return warnings.

    A default that another choice clearly beats is refused. A stated choice is the user's to make.
    """
    if not model.hidden_options:
        return []
    images = sample(split, min(_IMAGES, len(split)), "The sample")
    ours, remarks = _correct(load(model), images), []
    for option in model.hidden_options:
        value = getattr(model, option)
        for choice in typing.get_args(fields_of(type(model))[option].type):
            if choice == value:
                continue
            theirs = _correct(load(attrs.evolve(model, **{option: choice})), images)
            found = (
                f"The weights do not show model.{option}. Of {len(images)} clean images, "
                f"{ours.sum()} are right as '{value}', and {theirs.sum()} as '{choice}'."
            )
            if beats(theirs, ours) and option not in stated:
                raise InputError(f"{found} Add --set model.{option}={choice}.")
            if beats(theirs, ours):
                remarks.append(f"{found} '{value}' is probably wrong.")
            elif option not in stated and not beats(ours, theirs):
                remarks.append(
                    f"{found} That does not settle it, and the wrong one gives wrong logits. "
                    f"'{value}' is used; state it with --set model.{option}=..."
                )
    return remarks


def _correct(network: Network, images: Split) -> Flags:
    judge = Judge(network, Streams(0, network.device))
    return judge.clean(SplitSource(images, network.device)).correct


def beats(first: Flags, second: Flags) -> bool:
    """Run the sign test on the images that only one of the two gets right."""
    wins, decided = int(np.sum(first & ~second)), int(np.sum(first != second))
    return wins > 0 and scipy.stats.binomtest(wins, decided, alternative="greater").pvalue < 0.001
