import attrs
import pytest

from benchmarks.certificates import grid
from benchmarks.certificates.__main__ import HERE, trials
from pacrobust.config.layers import Override
from pacrobust.config.suite import load_suite


@pytest.mark.parametrize("kind", grid.GRIDS)
def test_the_suite_verified_has_the_last_trial_and_pays_for_the_whole_grid(kind, tmp_path):
    settings = trials(kind)[-1] | {"certify.priors": grid.priors(kind)}
    assert settings.pop("certify.kl_ramp", 0.3) == 0.3  # the suite leaves it at its default
    overrides = [Override(key, value) for key, value in settings.items()]
    trial, ours = (
        next(run.config for run in suite.runs if run.name.endswith(kind))
        for suite in (
            load_suite(HERE / "suite.toml", data=tmp_path, overrides=overrides),
            load_suite("verified", data=tmp_path),
        )
    )
    unused = {"probe": ours.probe, "evaluate": ours.evaluate}
    unused |= {"train": ours.train} if kind == "initial" else {}
    assert attrs.evolve(trial, **unused) == ours
    assert ours.evaluate.validation == trial.evaluate.validation
