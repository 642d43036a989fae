import pytest
import torch

import pacrobust as pr
from pacrobust_builtin.attacks.adaptive_ascent import checkpoints
from tests.builtin.attacks.toys import (
    L2,
    LINF,
    Function,
    attack,
    both_norms,
    convolutional,
    linear,
    margin,
    worst_margin,
)


def test_step_sizes_are_reviewed_on_the_papers_schedule():
    assert checkpoints(100) == {22: 22, 41: 19, 57: 16, 70: 13, 80: 10, 87: 7, 93: 6, 99: 6}
    assert checkpoints(3) == {1: 1, 2: 1}
    assert checkpoints(1) == {}


@pytest.mark.parametrize("threat", [LINF, L2], ids=["linf", "l2"])
@pytest.mark.parametrize("loss", ["ce", "dlr", "targeted-dlr"])
def test_the_iterates_are_those_of_the_authors_code(threat, loss):
    peer = pytest.importorskip("pyautoattack.autopgd_base")
    layers, images, labels = convolutional(6, count=32)

    def rugged(x):
        return layers(x.flatten().view(x.shape) + 0.05 * torch.sin(12 * x.flip(3)).contiguous())

    ours, theirs = Function(rugged), Function(rugged)
    attack("apgd", ours, images, labels, threat, losses=[loss], targets=1)

    norm = {"linf": "Linf", "l2": "L2"}[threat.norm]
    reference = peer.APGDAttack_targeted(theirs, norm=norm, eps=threat.radius)
    reference.loss = {"targeted-dlr": "dlr-targeted"}.get(loss, loss)
    reference.y_target = rugged(images).scatter(1, labels[:, None], -torch.inf).argmax(1)
    reference.init_hyperparam(images)
    reference.attack_single_run(images, labels, x_init=ours.seen[1])

    assert len(ours.seen) - 1 == len(theirs.seen) == 101
    # Once an example converges, rounding decides whether a step rose, and the paths may part.
    for step, share in ((5, 1), (25, 0.7), (45, 0.7)):
        apart = (ours.seen[1 + step] - theirs.seen[step]).flatten(1).abs().amax(1)
        assert (apart < 1e-3).float().mean() >= share


@both_norms
@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("classes", [3, 10])
def test_apgd_breaks_exactly_the_examples_that_can_be_broken(threat, early, classes):
    model, images, labels = linear(classes, count=200)
    threat = pr.Threat(norm=threat.norm, radius=threat.radius / 2)
    breakable = worst_margin(model, images, labels, threat) > 0
    points = attack("apgd", model, images, labels, threat, early=early, steps=30)
    assert 20 < breakable.sum() < 180
    assert torch.equal(margin(model, points, labels) > 0, breakable)
