import contextlib
import pickle
import random
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pacrobust as pr
from tests.api.networks import (
    DATA,
    IMAGES,
    LABELS,
    PGD,
    QUICK,
    linear,
    seeded,
    truly_robust,
)
from tests.small import with_batch_norm

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")


class Cast(nn.Module):
    def forward(self, images):
        return images.half()


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_no_call_changes_the_model_or_the_random_state(mode):
    model = seeded(lambda: with_batch_norm(dropout=0.3))
    model(IMAGES).sum().backward()
    model[2].eval()
    model[0].bias.requires_grad_(False)

    def observed():
        tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters())]
        return (
            [(t.numpy().tobytes(), t.stride()) for t in (*tensors, torch.get_rng_state())],
            [module.training for module in model.modules()],
            [parameter.requires_grad for parameter in model.parameters()],
            pickle.dumps((random.getstate(), np.random.get_state())),  # noqa: NPY002
            (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        )

    def measured():
        score = pr.evaluate(model, data, radius=0.05, attacks=PGD, pr={"radii": [0.1], "draws": 2})
        probe = pr.probe(model, data, radius=0.05, method="trades", augment=["flip"], **QUICK)
        return score.robust.tolist(), score.clean.mean_loss, probe.noise.tolist()

    data = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*DATA), 16, shuffle=True)
    expected = measured()
    with mode():
        before = observed()
        assert measured() == expected
        assert observed() == before


def test_a_model_of_vectors_gets_vectors():
    score = pr.evaluate(linear()[1], (IMAGES.flatten(1), LABELS), radius=0.02)
    np.testing.assert_array_equal(score.robust, truly_robust(0.02, 1))


def test_probabilities_are_warned_of_and_give_the_logits_loss():
    with pytest.warns(pr.RobustnessWarning, match="returns probabilities"):
        score = pr.evaluate(linear().append(nn.Softmax(1)), DATA, radius=0.02, attacks=PGD)
    loss = F.cross_entropy(linear()(IMAGES), LABELS).item()
    assert score.clean.mean_loss == pytest.approx(loss, rel=1e-5)


def test_a_model_that_casts_to_half_is_warned_of():
    with pytest.warns(pr.RobustnessWarning, match="measured in torch.float16"):
        pr.evaluate(nn.Sequential(Cast(), linear().half()), DATA, radius=0.02, attacks=PGD)


def with_lock():
    model = linear()
    model.lock = threading.Lock()
    return model


def with_closure():
    model = linear()
    model.forward = lambda images: model[1](images.flatten(1))
    return model


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (linear, {"radius": 8}, "8/255"),
        (linear, {"attacks": ["pdg"]}, "Did you mean 'pgd'"),
        (lambda: linear().forward, {}, "not a method"),
        (lambda: nn.Conv2d(3, 2, 4), {}, r"shape \(1, 4, 4\)"),
        (lambda: nn.Sequential(nn.Flatten(2), nn.GRU(16, 2)), {}, r"the shape \(16, 1, 2\)"),
        (lambda: nn.LazyLinear(2), {}, "no values yet"),
        (with_lock, {}, "cannot be copied"),
        (with_closure, {}, "still calls the original"),
    ],
)
def test_mistakes_are_explained(build, options, message):
    with pytest.raises(pr.InputError, match=message):
        pr.evaluate(build(), DATA, **{"radius": 0.02, **options})


def test_labels_beyond_the_logits_are_refused():
    with pytest.raises(pr.InputError, match="from 1 to 2, but the model has 2 logits"):
        pr.evaluate(linear(), (IMAGES, LABELS + 1), radius=0.02)
