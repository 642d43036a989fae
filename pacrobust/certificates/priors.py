"""The network at the prior's centre: freshly initialised, or trained on its share of the images."""

import copy

import torch
from torch import nn

from pacrobust.certificates.gaussian import Gaussian
from pacrobust.certificates.journal import Journal
from pacrobust.certificates.task import CertificateTask, short_hash
from pacrobust.config.describe import name_of
from pacrobust.core.data import Split
from pacrobust.core.feed import training_feed, training_source
from pacrobust.core.initialising import is_learnt
from pacrobust.core.network import Network
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError
from pacrobust.training.trainer import Trainer

_UNOWNED_STD = 0.02


def with_method_weights(task: CertificateTask, start: Network) -> Network:
    """Return a fresh network with the method's `initial_weights`, which must be random."""
    if task.pretrained or task.settings.prior == "given":
        return start
    draws = []
    for streams in (task.streams, Streams(task.streams.seed + 1, task.streams.device)):
        generator = streams.on_host("method's initialisation")
        with streams.as_global("method's initialisation", "global"):
            drawn = task.method.initial_weights(copy.deepcopy(start).module, generator)
        draws.append({name: values.detach().cpu().clone() for name, values in drawn.items()})
    network, (ours, others) = copy.deepcopy(start), draws
    for name, values in ours.items():
        if name in others and is_learnt(values, others[name]):
            raise InputError(
                f"The method '{name_of(task.method)}' starts '{name}' from weights that no seed "
                "changes, and there is no telling whether they saw the images to certify. Use "
                'another method, or make those weights a prior = "given".'
            )
        if (weight := network.module.get_parameter(name)).requires_grad:
            weight.detach().copy_(values)
    return network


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
