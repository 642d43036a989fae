"""What must hold of the bounds on any network, judged by the module itself and by `exact`."""

import attrs
import torch
from hypothesis import strategies as st

import pacrobust as pr
from pacrobust_builtin.bounds import intervals
from pacrobust_builtin.bounds.graph import trace
from pacrobust_builtin.bounds.intervals import Box
from pacrobust_builtin.bounds.linear import margins, relaxation
from pacrobust_builtin.bounds.linear.region import Region
from pacrobust_builtin.verifiers.exact import least_margins
from tests.builtin.verifiers.networks import CLASSES, network

TOLERANCE = 2e-5
TINY, SMALL = [(1, 1, 2), (1, 2, 1), (3, 1, 1), (1, 1, 3)], [(1, 3, 3), (2, 2, 3), (2, 4, 3)]
LARGER = [(2, 4, 3), (1, 6, 6), (2, 7, 5), (3, 8, 8)]


class Contradiction(AssertionError):  # noqa: N818 (it is a finding, and no error)
    """A bound that something refutes."""


@attrs.frozen
class Case:
    """A random network with some images, of which some pixels lie at 0 or 1."""

    seed: int
    shape: tuple
    most_relus: int
    threat: pr.Threat
    count: int = 2

    def build(self):
        generator = torch.Generator().manual_seed(self.seed)
        images = (1.2 * torch.rand(self.count, *self.shape, generator=generator) - 0.1).clamp(0, 1)
        model = network(self.seed, self.shape, self.most_relus)
        return model, images, model(images).argmax(1)


def cases(shapes, most_relus, norm="linf"):
    radii = st.sampled_from([0.1, 0.3, 0.02, 0.8])
    threats = st.builds(pr.Threat, norm=st.just(norm), radius=radii)
    seeds = st.integers(0, 2**31)
    return st.builds(Case, seeds, st.sampled_from(shapes), st.just(most_relus), threats)


def leads(model, points, labels):
    """The module's margins, at points of shape (copies, images, ...)."""
    logits = model(points.flatten(0, 1)).view(len(points), -1, CLASSES)
    return logits.take_along_dim(labels.view(1, -1, 1), 2) - logits


def witnesses(model, images, labels, threat, samples=200, steps=10):
    """Points of each ball: uniform ones, corners, and the path of PGD on each margin."""
    generator = torch.Generator().manual_seed(0)
    around = images.repeat(samples, 1, 1, 1)
    uniform = threat.sample(around, generator)
    signs = torch.randn(around.shape, generator=generator).sign()
    points = [uniform, threat.project(around + threat.radius * signs, around)]
    starts = 2 * CLASSES
    point, around = uniform[: starts * len(images)], around[: starts * len(images)]
    targets = torch.arange(starts).view(-1, 1, 1) % CLASSES
    for step in range(steps):
        point = point.detach().requires_grad_()
        found = leads(model, point.view(starts, *images.shape), labels).take_along_dim(targets, 2)
        (gradient,) = torch.autograd.grad(-found.sum(), point)
        move = 2 * 0.7**step * threat.radius * threat.direction(gradient, point.detach())
        points.append(point := threat.project(point.detach() + move, around))
    return torch.cat(points).view(-1, *images.shape)


def at_most(low, high, what):
    scale = 1 + min(low.abs().max(), high.abs().max())
    if not (low <= high + TOLERANCE * scale).all():
        raise Contradiction(f"{what}, by {(low - high).max():.2g}")


def bounds_of(graph, images, labels, threat):
    """Each verifier's margins and boxes."""
    region = Region.around(images, threat.radius, threat.norm)
    plain, tuned = (margins.margins(graph, region, labels, steps=n, every=True) for n in (0, 5))
    found = {"crown": (plain.lower, relaxation.boxes(graph, region)), "α-CROWN": (tuned.lower, {})}
    if threat.norm == "linf":
        box = Box.around(images, threat.radius)
        boxes = dict(intervals.propagate(graph, box))
        found["ibp"] = intervals.margins(graph, box, labels).lower, boxes
    return found


def no_point_contradicts(case, **effort):
    """No margin of the module is below its bound, and no feature is outside its box."""
    model, images, labels = case.build()
    graph, _ = trace(model, images)  # unchecked, so that a wrong graph shows here
    points = witnesses(model, images, labels, case.threat, **effort)
    least, values = leads(model, points, labels).amin(0), {graph.nodes[0]: points.flatten(0, 1)}
    for node in graph.nodes[1:]:
        values[node] = node(*(values[each] for each in node.inputs))
    for name, (lower, boxes) in bounds_of(graph, images, labels, case.threat).items():
        at_most(lower, least, f"{name}'s margin is above a point's")
        for node, box in boxes.items():
            low, high = values[node].unflatten(0, points.shape[:2]).aminmax(dim=0)
            at_most(box.lower, low, f"{name}'s box starts above a point in {node}")
            at_most(high, box.upper, f"{name}'s box ends below a point in {node}")


def exact_does_not_contradict(case):
    """Bounds ≤ the exact least margins ≤ those at any point."""
    model, images, labels = case.build()
    graph, _ = trace(model, images)
    least = least_margins(graph, Box.around(images, case.threat.radius), labels)
    for name, (lower, _) in bounds_of(graph, images, labels, case.threat).items():
        at_most(lower, least, f"{name}'s margin is above the exact one")
    points = witnesses(model, images, labels, case.threat, steps=0)
    at_most(least, leads(model, points, labels).amin(0), "the exact margin is above a point's")


def exact_agrees_with_a_grid(case, points=10_000):
    """The grid's least margin is above the exact one, by no more than a step's change."""
    model, images, labels = case.build()
    box, pixels = Box.around(images, case.threat.radius), images[0].numel()
    side = round(points ** (1 / pixels))
    grid = torch.cartesian_prod(*[torch.linspace(-1, 1, side)] * pixels).view(-1, 1, *case.shape)
    found = leads(model, box.centre + grid * box.radius, labels)
    cube = found.unflatten(0, [side] * pixels)
    step = sum(cube.diff(dim=axis).abs().flatten(0, pixels - 1).amax(0) for axis in range(pixels))
    least = least_margins(trace(model, images)[0], box, labels)
    at_most(least, found.amin(0), "the exact margin is above the grid's")
    at_most(found.amin(0) - step, least, "the exact margin is far below the grid's")


def verdicts_follow_the_least_margin(case):
    """`exact` decides every image that is no near tie, and as the least margin says."""
    model, images, labels = case.build()
    box = Box.around(images, case.threat.radius)
    least = least_margins(trace(model, images)[0], box, labels)
    least = least.scatter(1, labels[:, None], torch.inf).amin(1)
    clear = 1e-3 * (1 + model(images).abs().amax(1))
    for name in ("ibp", "crown", "exact"):
        verifier = pr.registry.create("verifier", name)
        proof = verifier.verify(model, images, labels, case.threat, generator=torch.Generator())
        assert (least[proof.verified] > 0).all(), name
    points = proof.counterexamples
    assert torch.equal(case.threat.project(points, images), points)
    broken = model(points).argmax(1) != labels
    assert torch.equal(points[~broken], images[~broken])
    assert proof.verified[least > clear].all()
    assert broken[least < -clear].all()
    return proof.verified, broken
