"""A certificate together with the randomised network that it is about."""

import copy
import json
import os
from collections.abc import Iterator
from pathlib import Path

import attrs
import safetensors.torch
import torch
from torch import Tensor, nn

from pacrobust.certificates.gaussian import Gaussian, assign, random_weights
from pacrobust.core.network import Network
from pacrobust.errors import InputError
from pacrobust.results.atomic import write_bytes
from pacrobust.results.certificate import Certificate


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Certified(Certificate):
    """A certificate that can draw its networks, and save them."""

    _network: Network
    _gaussian: Gaussian

    def draw(self, generator: torch.Generator | None = None) -> nn.Module:
        """Return one network from the posterior, in eval mode, for images in [0, 1].

        The certificate bounds the mean error over such draws, not that of any one.
        """
        if generator is None:
            generator = torch.Generator(self._network.device)
            generator.seed()
        network = copy.deepcopy(self._network)
        assign(list(random_weights(network).values()), self._gaussian.sample(generator))
        return network

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the prior, the posterior and every input to one safetensors file in this folder.

        `prior/` holds the prior network's whole state, and `mean/` and `std/` the posterior.
        """
        about = attrs.asdict(self.record()) | {"sentence": self.sentence}
        about["normalization"] = attrs.asdict(self._network.normalization)
        tensors = {name: t.detach().cpu().contiguous().clone() for name, t in self._tensors()}
        path = Path(folder).expanduser() / f"certificate-{self.name}.safetensors"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
        write_bytes(path, safetensors.torch.save(tensors, {"certificate": json.dumps(about)}))
        return path

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        module = self._network.model
        yield from ((f"prior/{name}", tensor) for name, tensor in module.state_dict().items())
        weights = random_weights(module)
        for part, vector in (("mean", self._gaussian.mean), ("std", self._gaussian.std)):
            pieces = vector.split([weight.numel() for weight in weights.values()])
            for (name, weight), piece in zip(weights.items(), pieces, strict=True):
                yield f"{part}/{name}", piece.view(weight.shape)
