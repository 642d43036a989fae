import numpy as np
import pytest
import torch
from scipy import optimize
from torch import nn

import pacrobust as pr
from pacrobust.core.norms import NORMS
from pacrobust.evaluation.distances import curve, nearest
from pacrobust.evaluation.judge import Judge
from tests.api.networks import Around

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
every_norm = pytest.mark.parametrize("norm", ["linf", "l2", "l1"])
DUAL = {"linf": 1, "l2": 2, "l1": np.inf}


def linear(classes, count, *, on_faces=False, side=6):
    """Return a model whose classes have gradients of unequal lengths, images and its answers."""
    torch.manual_seed(0)
    layer = nn.Linear(side * side, classes).requires_grad_(False)
    layer.weight.normal_().mul_(0.3 + torch.rand(classes, 1))
    layer.bias.copy_(-layer.weight.sum(1) / 2)
    drawn = torch.rand(count, 1, side, side)
    images = (2 * drawn - 0.5).clamp(0, 1) if on_faces else 0.49 + 0.02 * drawn
    model = nn.Sequential(nn.Flatten(), layer)
    return model, images, model(images).argmax(1)


def planes(model, image, label):
    weight, logits = model[1].weight.double().numpy(), model(image[None])[0].double().numpy()
    others = np.arange(len(weight)) != int(label)
    return (weight - weight[label])[others], (logits[label] - logits)[others]


def in_the_box(slope, gap, pixels, norm):
    """Solve for the least shift in the pixel range that gains `gap`, with scipy."""
    room, slope = np.where(slope > 0, 1 - pixels, pixels), np.abs(slope)
    if slope @ room < gap:
        return np.inf
    if norm == "l1":
        bounds = np.stack([0 * room, room], 1)
        return optimize.linprog(np.ones_like(room), [-slope], [-gap], bounds=bounds).fun
    way = slope if norm == "l2" else np.ones_like(slope)  # by the KKT conditions
    length = optimize.brentq(lambda t: slope @ np.minimum(t * way, room) - gap, 0, 1e6)
    return np.linalg.norm(np.minimum(length * way, room), 2 if norm == "l2" else np.inf)


def score_of(model, images, labels, norm="linf", radius=0.9, attacks=(), **more):
    return pr.evaluate(
        model, (images, labels), norm=norm, radius=radius, attacks=attacks, curve=True, **more
    )


@every_norm
@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_distances_are_those_of_the_closed_form(norm, classes):
    model, images, labels = linear(classes, 24)
    expected = [
        (gaps / np.linalg.norm(slopes, DUAL[norm], axis=1)).min()
        for slopes, gaps in (planes(model, *each) for each in zip(images, labels, strict=True))
    ]
    score = score_of(model, images, labels, norm)
    np.testing.assert_allclose(score.distances, expected, rtol=0.01)
    assert score.curve.warning is None


@every_norm
@pytest.mark.parametrize("classes", [2, 5])
def test_distances_are_least_within_the_pixel_range(norm, classes):
    model, images, labels = linear(classes, 12, on_faces=True)
    model[1].bias[0] += 3
    labels, expected, unbounded = model(images).argmax(1), [], []
    for image, label in zip(images, labels, strict=True):
        slopes, gaps = planes(model, image, label)
        pixels = image.flatten().double().numpy()
        expected += [
            min(in_the_box(*each, pixels, norm) for each in zip(slopes, gaps, strict=True))
        ]
        unbounded += [(gaps / np.linalg.norm(slopes, DUAL[norm], axis=1)).min()]
    found = score_of(model, images, labels, norm).distances
    assert np.mean(np.array(expected) / unbounded) > 1.05
    np.testing.assert_allclose(found, expected, rtol=0.01)
    assert (found >= np.array(expected) * (1 - 1e-4)).all()


@pytest.mark.parametrize("classes", [10, 200])
def test_the_nearest_class_may_be_the_least_likely(classes):
    model, images, _ = linear(classes, 6)
    layer = model[1]
    layer.weight[1] *= 300
    layer.bias.copy_(-layer.weight.sum(1) / 2)
    layer.bias[:2] += torch.tensor([5.0, -30.0])
    logits = model(images)
    assert (logits.argmax(1) == 0).all()
    assert (logits.argmin(1) == 1).all()
    expected = (logits[:, 0] - logits[:, 1]) / (layer.weight[0] - layer.weight[1]).norm()
    found = score_of(model, images, logits.argmax(1), "l2").distances
    np.testing.assert_allclose(found, expected, rtol=0.01)


@every_norm
def test_the_search_follows_a_curved_boundary(norm):
    """The errors fill a Euclidean ball, which the tangent at the image overshoots or misses."""
    centre, images = torch.tensor([0.8, 0.7]), torch.tensor([0.2, 0.3]).view(1, 1, 1, 2)

    def inside(_layer, x):
        lead = 0.3**2 - (x.flatten(1) - centre).square().sum(1)
        return torch.stack([0 * lead, lead], 1)

    angles = torch.linspace(0, 2 * torch.pi, 10_000)
    circle = centre + 0.3 * torch.stack([angles.cos(), angles.sin()], 1)
    expected = NORMS[norm].size(circle - images.flatten()).min()
    model, pair = Around(nn.Linear(1, 1), inside), images.repeat(2, 1, 1, 1)
    found = score_of(model, pair, torch.zeros(2, dtype=torch.long), norm, 0.01).distances
    np.testing.assert_allclose(found, expected, rtol=0.01)


def test_a_wrong_image_has_zero_and_an_unbreakable_one_infinity():
    model, images, _ = linear(2, 4)
    model[1].bias[0] += 1000
    score = score_of(model, images, torch.tensor([0, 1, 0, 1]))
    assert score.distances.tolist() == [np.inf, 0, np.inf, 0]
    assert score.curve.warning is None


def test_only_the_true_network_gives_verdicts(monkeypatch):
    model, images, labels = linear(2, 8, on_faces=True)
    honest = score_of(model, images, labels).distances
    # A search copy that errs half as far away
    eager = Around(model, lambda inner, x: 2 * inner(x) - inner(images).mean(0))
    monkeypatch.setattr(curve.shortcuts, "search_copy", lambda *_: eager)
    assert (score_of(model, images, labels).distances >= 0.999 * honest).all()


HIDDEN = {
    "rounded": lambda inner, x: inner((x * 255).round() / 255),
    "rippled": lambda inner, x: inner((x * 255).round() / 255 + 1e-4 * torch.sin(997 * x)),
    "detached": lambda inner, x: inner(x.detach()),
    "nan": lambda inner, x: inner(x + (0 * x).sqrt()),
}


@pytest.mark.parametrize("hide", HIDDEN.values(), ids=HIDDEN)
def test_useless_gradients_give_a_warning_and_still_upper_bounds(hide):
    model, images, labels = linear(3, 16, on_faces=True)
    score = score_of(Around(model, hide), images, labels, radius=0.05)
    assert "curve is probably too high" in score.curve.warning
    assert score.curve.warning in score.warnings
    assert np.isfinite(score.distances).all()
    assert (score.distances >= score_of(model, images, labels).distances - 1 / 255).all()


def test_no_distance_exceeds_a_radius_at_which_an_attack_succeeded():
    model, images, labels = linear(3, 16, on_faces=True)
    square = {"name": "square", "queries": 60}
    hidden = Around(model, HIDDEN["rounded"])
    score = score_of(hidden, images, labels, radius=0.1, attacks=square, threats=["linf:0.2"])
    for each in score.by_threat.values():
        assert not each.robust.all()
        assert (score.distances[~each.robust].astype(float) <= each.radius).all()


def test_a_random_model_is_refused():
    model, images, labels = linear(3, 8)
    noisy = Around(model, lambda inner, x: inner(x + 0.1 * torch.randn_like(x)))
    with pytest.raises(pr.InputError, match=r"is random.*`threats`"):
        score_of(noisy, images, labels)


def test_running_out_of_memory_changes_no_distance():
    model, images, labels = linear(3, 40, on_faces=True)

    def cramped(inner, x):
        if x.requires_grad and len(x) > 32:
            raise torch.OutOfMemoryError("out of memory")
        return inner(x)

    found = score_of(Around(model, cramped), images, labels).distances
    np.testing.assert_allclose(found, score_of(model, images, labels).distances, rtol=1e-3)


def test_a_stopped_search_goes_on_after_its_last_batch(monkeypatch):
    model, images, labels = linear(2, 300)
    whole, sizes = score_of(model, images, labels).distances, []
    find, search = curve.find_curve, curve.search

    def stop():
        raise KeyboardInterrupt

    def twice(judge, source, score, *, partial):
        with pytest.raises(KeyboardInterrupt):
            find(Judge(judge.network, judge.streams, stop), source, score, partial=partial)
        return find(judge, source, score, partial=partial)

    def counted(batch: nearest.Nearest, *rest):
        sizes.append(len(batch.images))
        return search(batch, *rest)

    monkeypatch.setattr("pacrobust.measuring.scores.find_curve", twice)
    monkeypatch.setattr(curve, "search", counted)
    np.testing.assert_array_equal(score_of(model, images, labels).distances, whole)
    assert sizes == [256, 44]
