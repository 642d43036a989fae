"""Letting verifiers refuse a model now, and not after it has trained."""

from collections.abc import Sequence

from pacrobust.config.settings import EvaluateSettings
from pacrobust.core.network import Network
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import Splits
from pacrobust.core.streams import Streams
from pacrobust.core.verifier import Verifier
from pacrobust.evaluation.passes import Passes
from pacrobust.evaluation.prover import require_verifiable


def verifiers_of(settings: EvaluateSettings) -> list[Verifier]:
    """Return the verifier of each epoch, if epochs are scored, and the final ones."""
    each_epoch = [settings.verifier] if settings.verifier and settings.every else []
    return [*each_epoch, *settings.verifiers]


def check_verifiers(verifiers: Sequence[Verifier], network: Network, splits: Splits) -> None:
    """Refuse a network that one of these verifiers has no proof for."""
    if verifiers:
        passes = Passes(network, Streams(0, network.device))
        source = SplitSource(splits.test, network.device, resident=False)
        for verifier in verifiers:
            require_verifiable(passes, source, verifier)
