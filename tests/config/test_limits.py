import pytest

import pacrobust as pr
from pacrobust.config.layers import Override
from pacrobust.config.suite import load_suite
from tests.api.networks import DATA, QUICK, linear

COSTS = "density density_starts draws trace_vectors"


@pytest.mark.parametrize("key", [*(f"probe.{name}" for name in COSTS.split()), "train.warmup"])
def test_a_typo_that_would_never_end_is_refused(tmp_path, key):
    with pytest.raises(pr.InputError, match=f"{key}: .* past the limit"):
        load_suite("quickstart", data=tmp_path, overrides=[Override(key, 10**8)])


def test_python_calls_have_the_same_limits():
    with pytest.raises(pr.InputError, match=r"probe\.trace_vectors: .* past the limit"):
        pr.probe(linear(), DATA, radius=0, trace_vectors=10**8, **QUICK)
    with pytest.raises(pr.InputError, match=r"pr\.draws: .* past the limit"):
        pr.evaluate(linear(), DATA, radius=0, pr={"draws": 10**9})
