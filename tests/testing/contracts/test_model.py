import pytest
import torch
from torch import nn

from tests.testing.variants import TICKS, HiddenSquare, Linear, doing, ending_in, fails


@pytest.mark.parametrize(
    ("last", "name", "phrase"),
    [
        (lambda z, _: z[:, :5], "shapes", "Take every size from the spec"),
        (lambda z, _: z.squeeze(), "shapes", "Give squeeze a dimension"),
        (lambda z, _: z.softmax(1), "shapes", "Remove its last softmax"),
        (lambda z, _: nn.functional.dropout(z), "eval mode", "self.training"),
        (lambda z, _: z - z.mean(0), "eval mode", "depend on its batch"),
        (lambda z, _: z.round(), "input gradients", "look robust"),
        (lambda z, _: HiddenSquare.apply(z), "second derivatives", "finite difference"),
        (lambda z, layer: z + layer.offset, "resume", "registered buffer"),
    ],
)
def test_faulty_models(last, name, phrase):
    fails(ending_in(last), name, phrase)


def test_models_that_ignore_the_seed():
    fails(doing(lambda _: torch.manual_seed(0), Linear, "build"), "determinism", "seeds torch")
    drifting = doing(lambda _: torch.rand(next(TICKS)), Linear, "build")
    fails(drifting, "determinism", "two different sets of weights")
