"""Each model computes the linear model's function, so it must get that model's verdicts."""

import collections

import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.core.readout import find_readout
from tests.api.networks import DATA, IMAGES, LABELS, PGD, Around, linear, truly_robust
from tests.small import bench

Pair = collections.namedtuple("Pair", "aux logits")
OUTPUTS = {
    "a map after": lambda z, x: (z, x),
    "a map before": lambda z, x: [x, None, z],
    "a dictionary": lambda z, x: {"map": x, "out": z},
    "by name": lambda z, x: {"aux": -z, "logits": z},
    "a named tuple": lambda z, x: Pair(-z, z),
    "a map of one cell": lambda z, x: z[:, :, None, None],
    "one logit": lambda z, x: z.diff(dim=1),
    "one logit, squeezed": lambda z, x: z.diff(dim=1).squeeze(),
    "squeezed": lambda z, x: z.squeeze(),
}


def returning(output):
    return Around(linear(), lambda inner, images: output(inner(images), images))


def assert_exact(model, data=DATA):
    score = pr.evaluate(model, data, radius=0.02, attacks=[PGD])
    assert score.clean_accuracy == 1
    assert score.robust.tolist() == truly_robust(0.02, 1)[: len(score.robust)].tolist()


@pytest.mark.filterwarnings("error::pacrobust.RobustnessWarning")
@pytest.mark.parametrize("kind", OUTPUTS)
def test_any_output_gives_the_same_verdicts(kind):
    assert_exact(returning(OUTPUTS[kind]))


@pytest.mark.parametrize(
    ("output", "phrase"),
    [
        (lambda z, x: z.diff(dim=1).sigmoid().view(-1), "returns probabilities"),
        (lambda z, x: z.softmax(1)[:, 1], "returns probabilities"),
        (lambda z, x: (z, -z), r"output\[0\] is scored"),
        # The labels may be of only some classes, so the wider output could be the logits.
        (lambda z, x: (z, x.flatten(1)), r"output\[0\] is scored"),
        (lambda z, x: (x.flatten(1), z), r"output\[1\] is scored"),
    ],
)
def test_a_choice_that_could_be_wrong_is_said(output, phrase):
    with pytest.warns(pr.RobustnessWarning, match=phrase):
        assert_exact(returning(output))


def test_a_logit_that_happens_to_lie_between_0_and_1_is_no_probability():
    with pytest.warns(pr.RobustnessWarning, match="read as a logit"):
        score = pr.evaluate(
            returning(lambda z, x: x.mean((1, 2, 3)) / 2), DATA, radius=0, attacks=[]
        )
    assert score.clean.correct.tolist() == (LABELS == 1).tolist()


@pytest.mark.parametrize(
    "output", [lambda z, x: z.argmax(1), lambda z, x: (x.flatten(1), x[:, 0, 0]), lambda z, x: x]
)
def test_outputs_that_do_not_show_their_logits_are_refused(output):
    with pytest.raises(pr.InputError, match="the model returned the shape"):
        pr.evaluate(returning(output), DATA, radius=0)


@pytest.mark.parametrize("shape", [(16,), (2, 8), (1, 2, 2, 4), (2, 1, 2, 2, 2)])
def test_a_model_gets_examples_in_their_own_shape(shape):
    def forward(inner, images):
        assert images.shape[1:] == shape
        return inner(images)

    assert_exact(Around(linear(), forward), (IMAGES.view(-1, *shape), LABELS))


def test_channels_last_is_the_models_to_accept():
    data = IMAGES.view(-1, 8, 2, 1), LABELS
    with pytest.warns(pr.RobustnessWarning, match="channels last"):
        assert_exact(linear(), data)
    with pytest.raises(pr.InputError, match="permute"):
        pr.evaluate(nn.Conv2d(1, 2, 2), data, radius=0)


class Headed(pr.Model):
    def build(self, spec):
        def forward(inner, images):
            if self.squeezes:
                return inner(images.flatten(1)[:, :, None].squeeze()), images
            return inner(images.flatten(1))

        return Around(nn.Linear(64, spec.classes), forward)


def test_a_model_that_squeezes_trains_on_a_last_batch_of_one_image(tmp_path):
    changes = {"dataset__train_size": 33, "train__epochs": 1, "probe__every": 0}
    weights = []
    for squeezes in (False, True):
        pr.registry.register(
            "model", f"test-{squeezes}", type("It", (Headed,), {"squeezes": squeezes})
        )
        run = bench(tmp_path, str(squeezes), model=f"test-{squeezes}", **changes)["at", 0]
        assert (run.status, run.provenance["steps_per_epoch"]) == ("finished", 2)
        weights.append(pr.load_snapshot(tmp_path / f"{squeezes}/at-seed0").model.state_dict())
    torch.testing.assert_close(*weights)


@pytest.mark.parametrize("extra", [lambda x: x.flatten(1), lambda x: x.flatten(1)[:, :2]])
def test_what_a_model_adds_in_training_mode_is_never_taken_for_its_logits(extra):
    model = returning(lambda z, x: (extra(x), z) if model.training else z)
    readout = find_readout(model.eval(), IMAGES, 2)
    if extra(IMAGES).shape[1] == 2:
        with pytest.raises(pr.InputError, match="in training mode too"):
            readout(model.train(), IMAGES)
    else:
        assert torch.equal(readout(model.train(), IMAGES), linear()(IMAGES))
