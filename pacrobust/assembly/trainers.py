"""Putting a run's components together into a trainer."""

import attrs
import torch

from pacrobust.config.settings import RunConfig
from pacrobust.core.augment import Augmenter
from pacrobust.core.context import Context
from pacrobust.core.feed import Feed
from pacrobust.core.interfaces import Setup
from pacrobust.core.network import build_network
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import Splits
from pacrobust.core.streams import Streams
from pacrobust.core.threat import Threat
from pacrobust.training.trainer import Trainer


def assemble(
    config: RunConfig, seed: int, splits: Splits, device: torch.device, setup: Setup
) -> Trainer:
    """Return a trainer at its initialisation. The config's precision must be resolved."""
    streams, train = Streams(seed, device), config.train
    with streams.as_global("prepare"):
        source = config.method.prepare(SplitSource(splits.train, device), setup)
    augmenter = Augmenter(train.augment or (), splits.spec.classes, train.label_smoothing)
    network = build_network(
        config.model, splits.spec, splits.data.normalization, streams, train.precision
    )
    feed = Feed(source, train.batch_size, streams, augmenter, len(splits.train))
    return Trainer(network, config.method, feed, threat_of(config), train)


def threat_of(config: RunConfig) -> Threat:
    """Return a run's threat with its geometry."""
    return Threat(**attrs.asdict(config.threat))


def context_of(trainer: Trainer) -> Context:
    """Return the context of the trainer's latest step, for a probe to copy from."""
    return Context(
        threat=trainer.threat,
        generator=trainer.feed.streams.on_device("context"),
        epoch=max(0, trainer.step - 1) // trainer.feed.steps,
        step=trainer.step,
        state=trainer.state,
    )
