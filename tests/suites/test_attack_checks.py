"""An attack that predates L1 is refused there, before any work."""

import pytest
import torch

import pacrobust as pr
from pacrobust.config.structure import build_component
from tests.small import bench, with_batch_norm

L1 = {"norm": "l1", "radius": 1}
OLD = {"name": "test-old"}
DATA = torch.rand(8, 1, 4, 4, generator=torch.Generator().manual_seed(0)), torch.arange(8) % 3


class Old(pr.Attack):
    def perturb(self, model, images, labels, threat, **_):
        assert threat.norm != "l1"
        return images


@pytest.fixture
def refused():
    pr.registry.register("attack", "test-old", Old)
    return pytest.raises(pr.InputError, match=r"'test-old' does not support the L1.*supports_l1")


@pytest.mark.parametrize(
    "changes",
    [
        {"threat": L1, "evaluate__attacks": [OLD]},
        {"threat": L1, "evaluate__attack": OLD},
        {"threat": L1, "method__attack": OLD},
        {"evaluate__threats": ["l1:1"], "evaluate__attacks": [{"name": "eot", "base": OLD}]},
        {"evaluate__pr__norm": "l1", "evaluate__pr__noise": OLD},
        {"certify": {"loss": "attack", "attack": OLD, **L1}},
        {"certify": {"loss": "pr", **L1}, "method__attack": OLD},
    ],
)
def test_a_suite_refuses_it_before_training(tmp_path, refused, changes):
    with refused:
        bench(tmp_path, **changes)
    assert not list(tmp_path.rglob("results.h5"))


@pytest.mark.parametrize(
    ("call", "given"),
    [
        (pr.evaluate, {"attacks": OLD, **L1}),
        (pr.evaluate, {"attacks": OLD, "radius": 0.1, "threats": ["l1:1"]}),
        (pr.evaluate, {"radius": 0.1, "pr": {"norm": "l1", "noise": OLD}}),
        (pr.certify, {"noise": OLD, **L1}),
        (
            pr.probe,
            {"method": {"name": "pgd-at", "attack": OLD}, **L1}
            | {"lr": 0.1, "momentum": 0, "weight_decay": 0, "batch_size": 4},
        ),
    ],
)
def test_python_refuses_it(refused, call, given):
    with refused:
        call(with_batch_norm(), DATA, **given)


@pytest.mark.parametrize(
    "wrapper", [{"name": "eot"}, {"name": "bpda"}, {"name": "transfer", "source": "a"}]
)
def test_a_wrapper_follows_its_base(wrapper):
    assert build_component("attack", wrapper | {"base": "pgd"}).supports_l1
    assert not build_component("attack", wrapper | {"base": Old()}).supports_l1
