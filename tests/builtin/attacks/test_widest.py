import pytest
import torch
import torch.nn.functional as F

import pacrobust as pr
from tests.builtin.attacks.toys import LINF, Function, attack, convolutional, grey_pixels, profile


def plain_choice(model, candidates, sizes, label, order):
    """The definition, for one example and one candidate at a time."""

    def wrong(point):
        return model(point).argmax(1) != label

    def width(candidate, size):
        point = candidate.clone()
        for _ in range(20):
            if not wrong(point):
                break
            loss = F.cross_entropy(model(point.requires_grad_()), label)
            point = (point - size * torch.autograd.grad(loss, point)[0].sign()).clamp(0, 1).detach()
        return (point - candidate).norm(p=order)

    if not any(map(wrong, candidates)):
        return max(candidates, key=lambda point: F.cross_entropy(model(point), label))
    broken = [pair for pair in zip(candidates, sizes, strict=True) if wrong(pair[0])]
    return max(broken, key=lambda pair: width(*pair))[0]


@pytest.mark.parametrize(("distance", "order"), [("l2", 2), ("linf", torch.inf)])
def test_the_choice_is_that_of_a_plain_loop_for_less_work(distance, order):
    model, images, labels = convolutional(4, count=24)
    watched = Function(model)
    batch = pr.Batch(images=images, labels=labels, indices=torch.arange(len(labels)))
    options = {"candidates": 4, "steps": [3, 3], "distance": distance}
    call = ("widest", watched, images, labels, pr.Threat())
    points = attack(*call, climb=batch.cross_entropy, **options)

    starts, seconds, ends = (watched.seen[first:16:4] for first in (0, 1, 3))
    sizes = [(second - start).abs().max() for start, second in zip(starts, seconds, strict=True)]
    for row, label in enumerate(labels[:, None]):
        candidates = [end[row : row + 1] for end in ends]
        assert torch.equal(points[row], plain_choice(model, candidates, sizes, label, order)[0])
    assert 0 < (model(points).argmax(1) != labels).sum() < len(labels)
    assert sum(map(len, watched.seen[16:])) < 4 * len(images) * 20 / 4
    assert max(map(len, watched.seen)) == len(images)


def test_step_counts_and_sizes_cover_their_ranges_and_scale_with_the_radius():
    model = profile([0, 1], [-9, -1])
    counts, sizes = set(), []
    for seed in range(60):
        model.seen.clear()
        attack(
            "widest", model, *grey_pixels(20), pr.Threat(radius=16 / 255), seed=seed, candidates=1
        )
        counts.add(len(model.seen) - 2)
        sizes.append((model.seen[1] - model.seen[0]).max())
    assert counts == {7, 8, 9, 10, 11, 12}
    assert 0.008 <= min(sizes) < 0.009
    assert 0.019 < max(sizes) <= 0.02


def test_the_descent_stops_at_its_cap():
    model = profile([0, 1], [1, 9])
    call = ("widest", model, *grey_pixels(3), LINF)
    attack(*call, candidates=1, steps=[1, 1], climb=lambda logits, rows: logits[:, 1])
    assert len(model.seen) == 2 + 20


def test_batch_statistics_are_refused():
    model, images, labels = convolutional(4)
    with pytest.raises(pr.InputError, match="running statistics"):
        attack("widest", model.train(), images, labels, LINF)
