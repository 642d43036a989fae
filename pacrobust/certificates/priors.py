"""The network at the prior's centre: freshly initialised, or trained on its share of the images."""

import copy

import torch
from torch import nn

from pacrobust.certificates.gaussian import Gaussian
from pacrobust.certificates.journal import Journal
from pacrobust.certificates.task import CertificateTask, short_hash
from pacrobust.core.data import Spec, Split
from pacrobust.core.feed import training_feed, training_source
from pacrobust.core.interfaces import Model
from pacrobust.core.network import Network
from pacrobust.core.streams import Streams
from pacrobust.training.trainer import Trainer

_UNOWNED_STD = 0.02


def train_prior(task: CertificateTask, start: Network, images: Split, journal: Journal) -> Network:
    """Return a copy of the network, trained on these images alone by the task's recipe."""
    train, streams = task.train, task.streams
    network = copy.deepcopy(start)
    network.precision = train.precision
    source = training_source(images, network, train.batch_size)
    feed = training_feed(task.method, source, train, streams, task.setup(images, checking=False))
    trainer = Trainer(network, task.method, feed, task.threat, train)
    seen = [split.fingerprint() for split in (images, task.images)]
    origin = (streams.seed, Gaussian.around(start, 1).fingerprint(), task.identity)
    key = "prior-" + short_hash(task.method, task.threat, train, seen, origin, start.normalization)
    if saved := journal.load(key):
        trainer.load_state_dict(saved)
    with torch.enable_grad():
        for _ in trainer.train(journal.progress, "prior"):
            journal.save(key, trainer.state_dict(), final=trainer.epoch == train.epochs)
    prior = network.measuring_copy()
    if trainer.average:
        prior.module.load_state_dict(trainer.average.network.module.state_dict())
    return prior


def brings_weights(model: Model, spec: Spec) -> bool:
    """Say whether a model comes with learnt weights: a varied matrix that no seed changes."""
    builds = []
    for seed in (0, 1):
        with Streams(seed, torch.device("cpu")).as_global("initialisation"):
            # Cloned at once, since a plugin may hand out the same module each time.
            builds.append([p.detach().clone() for p in model.build(spec).parameters()])
    return any(
        first.dim() > 1 and torch.equal(first, second) and len(first.unique()) > 2
        for first, second in zip(*builds, strict=False)
    )


@torch.no_grad()
def forget(module: nn.Module, streams: Streams) -> list[str]:
    """Initialise a module anew, and return the names of the constants that had to stay.

    Each tensor is first filled with NaN, which shows what the layers' own resets leave alone.
    """
    tensors = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    before = {name: t.clone() for name, t in tensors.items() if t.is_floating_point()}
    for name in before:
        tensors[name].fill_(torch.nan)
    kept = []
    with streams.as_global("initialisation"):
        for layer in reversed(list(module.modules())):
            for reset in ("reset_parameters", "_reset_parameters"):
                getattr(layer, reset, lambda: None)()
        tensors = {**dict(module.named_parameters()), **dict(module.named_buffers())}
        for name, tensor in tensors.items():
            if name not in before:
                kept += [name] if tensor.any() else []
            elif tensor.isnan().any() and tensor.requires_grad:
                tensor.normal_(std=_UNOWNED_STD)
            elif tensor.isnan().any():
                tensor.copy_(before[name])
                kept.append(name)
    return kept
