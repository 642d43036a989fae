"""Nothing contradicts a bound on random networks, and something does once a sign is wrong."""

import attrs
import pytest
from hypothesis import Phase, given, settings

from pacrobust_builtin.bounds import graph
from pacrobust_builtin.bounds.integer import program
from pacrobust_builtin.bounds.linear.region import Region
from pacrobust_builtin.bounds.linear.relaxation import Lines
from pacrobust_builtin.bounds.nodes import Convolution, Linear, Scale
from tests.builtin.verifiers import properties
from tests.builtin.verifiers.properties import LARGER, SMALL, TINY, Contradiction, cases

PROPERTIES = {
    "points": (properties.no_point_contradicts, cases(LARGER, 300), 20),
    "points in l2": (properties.no_point_contradicts, cases(LARGER, 300, "l2"), 8),
    "points in l1": (properties.no_point_contradicts, cases(LARGER, 300, "l1"), 8),
    "exact": (properties.exact_does_not_contradict, cases(SMALL, 16), 8),
    "grid": (properties.exact_agrees_with_a_grid, cases(TINY, 12), 8),
    "verdicts": (properties.verdicts_follow_the_least_margin, cases(SMALL, 12), 8),
}


def check(name, times=1):
    holds, strategy, examples = PROPERTIES[name]

    # A smaller seed is no simpler network, so there is nothing to shrink.
    @settings(max_examples=times * examples, phases=[Phase.generate], report_multiple_bugs=False)
    @given(strategy)
    def run(case):
        holds(case)

    run()


@pytest.mark.parametrize("name", PROPERTIES)
def test_it_holds_on_random_networks(name):
    check(name)


def without_abs(node, radius):
    return node(radius) - node(0 * radius)


def negated(function):
    return lambda *arguments: -function(*arguments)


def negating(field, function):
    def wrong(*arguments):
        found = function(*arguments)
        return attrs.evolve(found, **{field: -getattr(found, field)})

    return wrong


def unsigned_fold(layer, scale, fold=graph._fold):
    return fold(layer, attrs.evolve(scale, factor=scale.factor.abs()))


def wrong_shift(region, rows, lowest=Region.lowest):
    return lowest(attrs.evolve(region, shift=-region.shift), rows)


def subtracted_bias(node, inputs, affine=program._affine):
    return affine(attrs.evolve(node, bias=-node.bias), inputs)


FAULTS = {
    "linear interval": (Linear, "spread", without_abs, ["points", "exact"]),
    "convolution's interval": (Convolution, "spread", without_abs, ["points"]),
    "scale's interval": (Scale, "spread", without_abs, ["points"]),
    "chord's height": (Lines, "over", negating("gap", Lines.over), ["points", "exact"]),
    "chord's slope": (Lines, "over", negating("extra", Lines.over), ["points"]),
    "concretisation": (Region, "lowest", negated(Region.lowest), ["points in l1", "exact"]),
    "ball's centre": (Region, "lowest", wrong_shift, ["points in l2"]),
    "batch norm's fold": (graph, "_fold", unsigned_fold, ["points", "exact"]),
    "program's bias": (program, "_affine", subtracted_bias, ["grid"]),
}


@pytest.mark.parametrize(
    ("fault", "name"), [(fault, name) for fault, (*_, names) in FAULTS.items() for name in names]
)
def test_a_planted_sign_error_is_found(fault, name, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault][:3])
    with pytest.raises(Contradiction):
        check(name, times=5)  # it ends at the first find, and other examples come with other code
