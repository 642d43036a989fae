import attrs
import pytest

from pacrobust.config.layers import Override
from pacrobust.core.progress import Progress
from pacrobust.suites import dry_run
from pacrobust.suites.suite_run import SuiteRun
from tests.measuring.samples import register
from tests.small import bench, write_suite


@pytest.fixture
def forecast(tmp_path, monkeypatch):
    """Forecast the small suite, where each measurement counts as an hour."""
    register()
    take = dry_run.take
    monkeypatch.setattr(dry_run, "take", lambda *given: attrs.evolve(take(*given), seconds=3600))

    def forecast(key, value):
        asked = {"out": tmp_path / "out", "overrides": [Override(key, value)], "device": "cpu"}
        return dry_run.forecast(SuiteRun.prepare(write_suite(tmp_path), **asked), Progress())

    return forecast


def test_a_measurement_is_costed_for_each_time_that_it_is_due(forecast):
    text = forecast("measure", ["size", {"name": "chance", "every": 3}])
    assert "measuring" in text.splitlines()[0]
    assert "6.0 h" in text.splitlines()[2]


def test_a_method_whose_loss_reads_extras_is_timed_too(forecast):
    assert "KeyError" not in (text := forecast("method", "gaussian"))
    assert " left" in text


def test_a_measurement_that_fails_shows_before_any_training(forecast):
    assert "on purpose" in forecast("measure", {"name": "vandal", "fault": "error"})


def test_a_finished_run_shows_the_stage_that_it_lacks(forecast, tmp_path):
    bench(tmp_path)
    assert "not scored" in forecast("evaluate.attacks", ["fgsm"])
    text = forecast("measure", ["size", "chance"])
    assert "not measured" in text
    assert "about 2.0 h left" in text
    assert "about 0 s left" in forecast("measure", [])
