import pytest
import torch
from torch import nn

from pacrobust.evaluation.folding import folded
from pacrobust.evaluation.kernels import FrozenNorm, StridedStem


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize(("size", "shape"), [(3, (8, 8)), (3, (7, 10)), (5, (9, 6)), (7, (12, 11))])
def test_the_kernels_give_the_outputs_and_gradients_of_torch(size, shape, affine):
    torch.manual_seed(0)
    norm = nn.BatchNorm2d(5, affine=affine)
    model = nn.Sequential(nn.Conv2d(3, 5, size, 2, size // 2), nn.Tanh(), norm).double().eval()
    with torch.no_grad():
        for tensor in (norm.running_mean, norm.running_var, *norm.parameters()):
            tensor.uniform_(0.5, 2)
    images = torch.rand(2, 3, *shape, dtype=torch.float64, requires_grad=True)

    def answers(module):
        outputs = module(images)
        gradient = torch.autograd.grad(outputs.sin().sum(), images)[0]
        return outputs, gradient, torch.func.jacrev(lambda x: module(x).sum((0, 2, 3)))(images)

    expected = answers(model)
    rewritten = folded(model)
    assert {StridedStem, FrozenNorm} <= set(map(type, rewritten.modules()))
    torch.testing.assert_close(answers(rewritten), expected)
    torch.testing.assert_close(
        *(torch.func.jvp(m, (images,), (images,)) for m in (rewritten, model))
    )


@pytest.mark.parametrize(
    "change",
    [{"padding": 0}, {"stride": 1}, {"dilation": 2}, {"groups": 3}, {"padding_mode": "reflect"}],
)
def test_any_other_convolution_is_left_alone(change):
    assert not StridedStem.suits(nn.Conv2d(3, 6, 3, **{"stride": 2, "padding": 1} | change))
