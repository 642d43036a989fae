"""The product of the layers' spectral norms."""

import math

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor

from pacrobust import Measurement, Output, Snapshot
from pacrobust_builtin.measurements.layer_graph import PathNode, layer_graph, log_product


@attrs.frozen(kw_only=True)
class SpectralProduct(Measurement):
    """ln Π ‖W‖₂ over the linear layers and convolutions.

    Jiang et al., 2020, "Fantastic generalization measures and where to find them", square it. A
    convolution's norm is that of the operator on its feature map, with its stride and padding, and
    not of the reshaped kernel. Batch norm is folded into the layer before it, or else counts with
    its largest gain. A residual block counts as the sum of its branches' products, and activations
    and pooling as 1. Attention and layer norm are refused.
    """

    outputs = (Output("log", "ln Π spectral norms"),)

    def measure(self, snapshot: Snapshot) -> dict[str, float]:
        return {"log": log_product(layer_graph(snapshot), _spectral_norm)}


def _spectral_norm(layer: PathNode, weight: Tensor) -> float:
    """Return the root of the top eigenvalue of AᵀA, by Lanczos."""
    shape = layer.inputs[0].shape

    def gram(vector: NDArray[np.float64]) -> NDArray[np.float64]:
        features = torch.from_numpy(vector).to(weight).view(shape).requires_grad_()
        image = layer.apply(features, weight)
        (back,) = torch.autograd.grad(image, features, image.detach())
        return back.cpu().double().flatten().numpy()

    size = shape.numel()
    if size == 1:
        return math.sqrt(gram(np.ones(1))[0])
    operator = LinearOperator((size, size), gram, dtype=np.float64)
    start = np.random.default_rng(0).normal(size=size)
    return math.sqrt(eigsh(operator, 1, v0=start, tol=1e-3, return_eigenvectors=False)[0])
