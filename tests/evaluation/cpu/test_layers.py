import copy

import pytest
import torch
from torch import nn

from pacrobust.evaluation.cpu.layers import BatchLastConv2d, FrozenBatchNorm
from pacrobust.evaluation.folding import folded

pytestmark = pytest.mark.skipif(
    not BatchLastConv2d.suits(nn.Conv2d(1, 1, 1)), reason="oneDNN has no fast kernels on this CPU"
)


def answers(module, images):
    """Return what an attack may ask for: outputs, and derivatives of each kind and two orders."""
    images = images.clone().requires_grad_()
    outputs = module(images)
    (gradient,) = torch.autograd.grad(outputs.sin().sum(), images, create_graph=True)
    (second,) = torch.autograd.grad(gradient.square().sum(), images)
    jacobian = torch.func.jacrev(lambda x: module(x).sum((0, 2, 3)))(images)
    return outputs, gradient, second, jacobian, torch.func.jvp(module, (images,), (images,))[1]


@pytest.mark.parametrize(
    ("channels", "geometry", "shape"),
    [
        (3, (3, 2, 1), (8, 8)),
        (1, (3, 2, 1), (7, 10)),
        (3, (7, 2, 3), (12, 11)),
        (6, (3, 2, 1), (7, 10)),
        (6, (1, 2, 0), (4, 5)),
        (6, ((2, 3), (3, 1), (0, 2)), (9, 6)),
        (6, (3, 1, 1), (1, 1)),
        (2, (3, 1, 1), (33, 32)),
    ],
)
def test_the_kernels_give_the_outputs_and_derivatives_of_torch(channels, geometry, shape):
    torch.manual_seed(0)
    norm = nn.BatchNorm2d(5, affine=channels > 1)
    layers = [nn.Conv2d(channels, 5, *geometry), nn.ReLU(inplace=True), norm, nn.Conv2d(5, 2, 1)]
    model = nn.Sequential(*layers).eval().requires_grad_(False)
    for tensor in (norm.running_mean, norm.running_var, *norm.parameters()):
        tensor.uniform_(0.5, 2)
    images = torch.rand(3, channels, *shape)
    rewritten = folded(copy.deepcopy(model))
    assert {BatchLastConv2d, FrozenBatchNorm} <= set(map(type, rewritten.modules()))
    expected = answers(model.double(), images.double())
    torch.testing.assert_close(
        answers(rewritten, images), expected, check_dtype=False, atol=1e-5, rtol=1e-4
    )


@pytest.mark.parametrize(
    "change",
    [
        {"padding": "same"},
        {"dilation": 2},
        {"groups": 3},
        {"padding_mode": "reflect"},
        {"dtype": torch.float64},
    ],
)
def test_any_other_convolution_is_left_alone(change):
    assert not BatchLastConv2d.suits(nn.Conv2d(3, 6, 3, **change))


@pytest.mark.parametrize("other", [nn.Conv2d(4, 4, 3, groups=4), nn.GroupNorm(2, 4)])
def test_a_network_with_a_layer_that_needs_torchs_layout_keeps_it_throughout(other):
    rewritten = folded(nn.Sequential(nn.Conv2d(3, 4, 3), other).eval())
    assert BatchLastConv2d not in set(map(type, rewritten.modules()))
