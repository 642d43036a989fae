from pathlib import Path

import attrs
import pytest
import torch
import torch.nn.functional as F

import pacrobust as pr
from pacrobust.config.suite import load_suite
from tests.builtin.attacks.toys import (
    LINF,
    Function,
    attack,
    convolutional,
    grey_pixels,
    profile,
)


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


def code_variant():
    runs = {run.name: run.config for run in load_suite("pr-cifar10-code", data=Path()).runs}
    (method,) = (config.method for name, config in runs.items() if name.startswith("at-pr"))
    assert method.statistics == "batch"
    return method.attack


def test_the_codes_variant_draws_pgd_10_and_then_candidates_of_their_own_radius():
    model, (images, labels) = profile([0, 1], [-9, -1]), grey_pixels(40)
    counts, radii = set(), []
    for seed in range(100):
        model.seen.clear()
        widest = attrs.evolve(code_variant(), candidates=2, descent_steps=1)
        points = widest.perturb(
            model,
            images,
            labels,
            pr.Threat(),
            generator=torch.Generator().manual_seed(seed),
            objective=lambda logits, rows: logits[:, 1],
        )
        assert (model.seen[1] - model.seen[0]).max() == pytest.approx(2 / 255, rel=1e-4)
        assert torch.equal(points, model.seen[10])  # none is misclassified, so plain PGD stays
        counts.add(len(model.seen) - 11 - 1 - 2)
        radii.append(float((model.seen[-1] - images).max()))
    assert counts == set(range(8, 21))
    assert 8 / 255 - 0.02 <= min(radii) < 8 / 255 - 0.019
    assert 8 / 255 - 0.001 < max(radii) <= 8 / 255


@pytest.mark.parametrize("statistics", ["batch", "running"])
def test_the_codes_variant_descends_as_a_batch_and_keeps_the_first_of_the_widest(statistics):
    model, images, _ = convolutional(4, count=30)
    watched, labels = Function(model.train(statistics == "batch")), model(images).argmax(1)
    batch = pr.Batch(images=images, labels=labels, indices=torch.arange(30))
    widest = attrs.evolve(
        code_variant(),
        candidates=4,
        steps=(10, 10),
        radius_share=(1, 1),
        scaled_descent_step=0.5 / 255,
    )
    call = (watched, images, labels, pr.Threat(radius=16 / 255))
    points = widest.perturb(*call, generator=torch.Generator(), objective=batch.cross_entropy)

    def width(candidate):
        point = candidate.clone().requires_grad_()
        while (wrong := (logits := model(point)).argmax(1) != labels).sum() > 3:
            (gradient,) = torch.autograd.grad(F.cross_entropy(logits, labels), point)
            point.data[wrong] = (point - 1 / 255 * gradient.sign()).clamp(0, 1)[wrong]
        return (point - candidate).flatten(1).abs().amax(1)

    candidates = watched.seen[10:44:11]
    widths = torch.stack([width(each) for each in candidates]).T.tolist()
    chosen = [row.index(max(row)) for row in widths]
    assert len(set(chosen)) > 1
    assert torch.equal(points, torch.stack(candidates)[chosen, range(30)])


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_pgd_prefers_the_tall_narrow_region_and_widest_the_low_wide_one(norm):
    # Misclassified from 0.2 to 0.23 by a margin of up to 5, and from 0.59 to 0.8 by up to 0.5.
    model = profile([0.17, 0.23, 0.5, 0.59, 1], [10, 0, -1, 0, 1])
    images, labels = grey_pixels(16)
    threat = pr.Threat(norm=norm, radius=0.3)
    assert (attack("pgd", model, images, labels, threat, restarts=15) < 0.23).all()
    assert (attack("widest", model, images, labels, threat, candidates=15) > 0.59).all()
