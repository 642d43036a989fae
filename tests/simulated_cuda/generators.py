"""Generators that know which device they belong to."""

import torch

from tests.simulated_cuda.state import CUDA

HostGenerator = torch.Generator

# An operation gets a new Python object for its generator, so the mark goes on the one inside.
_on_device: dict[int, bool] = {}


def is_on_device(generator):
    return _on_device.get(generator._cdata, False)


class _AnyGenerator(type(HostGenerator)):
    def __instancecheck__(cls, instance):
        return isinstance(instance, HostGenerator)


class Generator(HostGenerator, metaclass=_AnyGenerator):
    """Stands in for `torch.Generator`."""

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        _on_device[self._cdata] = torch.device(device).type == "cuda"

    @property
    def device(self):
        return CUDA if is_on_device(self) else torch.device("cpu")
