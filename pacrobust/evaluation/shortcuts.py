"""Faster forms of a network for attacks. Each is checked against it on real images first."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from pacrobust.core.device import memory_format
from pacrobust.core.network import Network, logits_of
from pacrobust.core.readout import Readout
from pacrobust.evaluation.cpu.batches import cache_sized
from pacrobust.evaluation.folding import folded
from pacrobust.evaluation.rounding import differ

_GRADIENT_ROUNDING = 1e-2  # rounding can flip a ReLU, which the logits do not feel
_BATCH_STEP = 8
_ATTACK_STATE = 16  # copies of an image that an attack holds


@torch.no_grad()
def is_batch_independent(network: nn.Module, images: Tensor) -> bool:
    """Say whether an image's logits are deterministic and independent of the rest of its batch.

    Only then may images leave a batch, or a batch be split. It takes two images or more.
    """
    if any(isinstance(m, _BatchNorm) and m.running_mean is None for m in network.modules()):
        return False
    alone = network(images)
    in_batch = network(torch.cat([1 - images, images]))[len(images) :]
    return _same_logits(in_batch, alone)


def search_copy(network: Network, images: Tensor) -> nn.Module:
    """Return the fastest form of a network that gives its logits and gradients on these images.

    The forms are channels-last with batch norm folded, then channels-last alone, then the network.
    """
    if not any(isinstance(layer, nn.Conv2d) for layer in network.modules()):
        return _Padded(network)
    logits, gradient = _logits_and_gradient(network, images)
    for fold in (True, False):
        # Whatever the model raises, try the next form.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            candidate = _Padded(_rewritten(network, fold=fold))
            new_logits, new_gradient = _logits_and_gradient(candidate, images)
            drift = (new_gradient - gradient).norm()
            if _same_logits(new_logits, logits) and drift <= _GRADIENT_ROUNDING * gradient.norm():
                return candidate
    return _Padded(network)


def padded(network: Network) -> nn.Module:
    """Return a form for attacks that keeps every layer of the network as it is."""
    return _Padded(network)


def bytes_per_image(network: nn.Module, images: Tensor) -> int:
    """Return the memory that an attack holds for one image, the network's activations included."""
    saved: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        if tensor.layout == torch.strided:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        network(images.clone().requires_grad_())
    for weight in _dense(itertools.chain(network.parameters(), network.buffers())):
        saved.pop(weight.untyped_storage().data_ptr(), None)
    return (sum(saved.values()) + _ATTACK_STATE * images.nbytes) // len(images)


def _dense(tensors: Iterator[Tensor]) -> Iterator[Tensor]:
    return (tensor for tensor in tensors if tensor.layout == torch.strided)


def never_alone(model: nn.Module, images: Tensor) -> Tensor:
    """Run a model, but not on a batch of one, which a call of `squeeze()` in it would spoil."""
    logits: Tensor = model(torch.cat([images, images]))[:1] if len(images) == 1 else model(images)
    return logits


@torch.no_grad()
def logits_in_pieces(model: nn.Module, images: Tensor) -> Tensor:
    """Run a model whose answers do not depend on the batch, in the pieces that suit the device."""
    return torch.cat([never_alone(model, each) for each in cache_sized(images)])


class _Padded(nn.Module):
    """Pads batches to a few sizes, since oneDNN and cuDNN choose kernels for each size."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.training = False

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self._padded(piece) for piece in cache_sized(images)])

    def _padded(self, images: Tensor) -> Tensor:
        count = len(images)
        if missing := -count % _BATCH_STEP:
            images = torch.cat([images, images[:1].detach().expand(missing, *images.shape[1:])])
        logits: Tensor = self.model(images)
        return logits[:count]


class _Normalise(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.scale, self.shift = 1 / network.std, -network.mean / network.std

    def forward(self, images: Tensor) -> Tensor:
        # Flattening makes the gradient contiguous; scaling three interleaved channels is slow.
        return torch.addcmul(self.shift, images, self.scale).flatten().view(images.shape)


class _ReadOut(nn.Module):
    def __init__(self, module: nn.Module, readout: Readout | None) -> None:
        super().__init__()
        self.module, self.readout = module, readout

    def forward(self, inputs: Tensor) -> Tensor:
        return logits_of(self.module, self.readout, inputs)


def _rewritten(network: Network, *, fold: bool) -> nn.Module:
    module = network.measuring_copy().module
    module = _ReadOut(folded(module) if fold else module, network.readout)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=memory_format(network.device))
    raw = bool((network.mean == 0).all() and (network.std == 1).all())
    return (module if raw else nn.Sequential(_Normalise(network), module)).requires_grad_(False)


@torch.enable_grad()
def _logits_and_gradient(model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    inputs = images.clone().requires_grad_()
    logits = model(inputs)
    if not logits.requires_grad:
        return logits, torch.zeros_like(images)
    weights = torch.arange(logits.numel(), device=logits.device).cos().view_as(logits)
    (gradient,) = torch.autograd.grad((logits * weights).sum(), inputs, materialize_grads=True)
    return logits.detach(), gradient


def _same_logits(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).isfinite().all()) and not differ(expected, found)
