import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pacrobust as pr
from benchmarks.masking import RADIUS, Apply, Defence, Problem
from pacrobust.evaluation.microbatches import MicroBatched

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")

IMAGES = torch.rand(5, 3, 8, 8, generator=torch.Generator().manual_seed(0))
WEIGHT = torch.randn(192, 2, generator=torch.Generator().manual_seed(1))


def bpda(**options):
    return pr.registry.create("attack", "bpda", **{"base": "pgd"} | options)


def logits_and_gradient(model):
    inputs = IMAGES.clone().requires_grad_()
    logits = model(inputs)
    return logits.detach(), torch.autograd.grad(logits[:, 0].sum(), inputs)[0]


def jpeg(images):
    coded = []
    for pixels in (images.detach().permute(0, 2, 3, 1).numpy() * 255).astype(np.uint8):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
        coded.append(np.array(Image.open(file)))
    return torch.from_numpy(np.stack(coded)).permute(0, 3, 1, 2) / 255


class Inline(nn.Module):
    """Calls a function in its own forward, and then a layer."""

    def __init__(self, function, layer):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, images):
        return self.layer(self.function(images).flatten(1))


def head():
    return Apply(lambda x: x.flatten(1) @ WEIGHT)


def assert_identity_gradient(model, attack, function):
    with attack.view(model, IMAGES) as seen:
        logits, gradient = logits_and_gradient(seen)
    assert torch.equal(logits, function(IMAGES).flatten(1) @ WEIGHT)
    torch.testing.assert_close(gradient, WEIGHT[:, 0].view(3, 8, 8).expand_as(IMAGES))


@pytest.mark.parametrize(
    "stairs",
    [
        lambda x: (x * 7).round() / 7,
        lambda x: torch.round(x, decimals=1),
        lambda x: torch.floor(x * 7) / 7,
        lambda x: (x * 7).ceil_() / 7,
        lambda x: (x - 0.5).sign(),
        lambda x: x - x % 0.25,
        lambda x: (x // 0.25) / 4,
        lambda x: torch.div(x, 0.25, rounding_mode="floor") / 4,
        lambda x: (x * 255).to(torch.uint8).float() / 255,
        lambda x: (x * 255).long().clamp(0, 255) / 255,
        lambda x: ((x * 255).int() // 32 * 32).type_as(x) / 255,
        lambda x: ((x * 255).byte() >> 4 << 4).to(x.dtype) / 255,
        lambda x: x + ((x * 7).round() / 7 - x).detach(),
    ],
)
def test_a_step_function_keeps_its_values_and_passes_the_gradient(stairs):
    assert_identity_gradient(Apply(lambda x: stairs(x).flatten(1) @ WEIGHT), bpda(), stairs)


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(
    "cut",
    [
        jpeg,
        lambda x: x.detach().sqrt(),
        lambda x: torch.from_numpy(np.sqrt(x.numpy())),
        lambda x: (x > 0.5).float(),
        lambda x: torch.linspace(0, 1, 8)[(x * 7).long()],
        torch.no_grad()(torch.sqrt),
    ],
)
def test_a_cut_in_the_graph_is_bridged(cut, inline):
    model = Inline(cut, head()) if inline else nn.Sequential(Apply(cut), head())
    assert_identity_gradient(model, bpda(), cut)


def test_a_named_submodule_is_passed_through_and_its_namesake_below_is_not():
    model = nn.Sequential(
        Apply(torch.cos), nn.Sequential(Apply(lambda x: 2 * x), Apply(lambda x: x / 2), head())
    )
    assert_identity_gradient(model, bpda(through=["0"]), torch.cos)


def test_it_acts_where_a_backward_pass_runs_the_model_again():
    model = nn.Sequential(Apply(torch.round), Apply(torch.Tensor.detach), head())
    assert_identity_gradient(MicroBatched(model, 2), bpda(), torch.round)
    with pr.registry.create("attack", "eot", draws=2).view(model, IMAGES) as mean:
        assert_identity_gradient(mean, bpda(), torch.round)


@pytest.mark.parametrize(("name", "fault"), [("jpeg", "no submodule"), ("1", "input's shape")])
def test_a_bad_name_is_refused_and_the_model_is_left_as_it_was(name, fault):
    model = nn.Sequential(Apply(torch.round), head())
    with pytest.raises(pr.InputError, match=fault), bpda(through=[name]).view(model, IMAGES):
        pass
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())
    assert not logits_and_gradient(model)[1].any()


def test_it_finds_a_submodule_that_a_folded_copy_would_have_lost():
    problem = Problem.of(Defence("bpda"), (3, 8, 8), 60)
    convolution, norm = nn.Conv2d(3, 3, 1, bias=False), nn.BatchNorm2d(3, eps=1e-12)
    nn.init.dirac_(convolution.weight)
    model = nn.Sequential(Apply(lambda x: 2 * x.detach() - x), convolution, norm, problem.linear)
    attack = bpda(through=["0"], base={"name": "ensemble", "passes": 100})
    score = pr.evaluate(model, (problem.images, problem.labels), radius=RADIUS, attacks=attack)
    assert score.robust_accuracy == pytest.approx(problem.truth(), abs=0.02)
    (outcome,) = score.attacks.values()
    assert ((outcome.broken_by != "") == (score.clean.correct & ~score.robust)).all()
    assert "nothing to replace" not in " ".join(score.warnings)


def test_it_says_when_it_found_nothing_to_replace():
    problem = Problem.of(Defence("bpda"), (3, 4, 4), 40)
    score = problem.score({"name": "bpda", "base": "pgd"})
    assert list(score.attacks) == ["bpda base=(pgd-10)"]
    (warning,) = score.warnings
    assert "nothing to replace" in warning
