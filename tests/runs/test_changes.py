import attrs
import pytest
import torch

import pacrobust as pr
from pacrobust.discovery.index import index
from pacrobust.evaluation.scoring import missing_attacks
from pacrobust.measuring import probes, recorder
from pacrobust.training.trainer import Trainer
from tests.small import bench, with_batch_norm, without_timings

PLUGIN = """
import pacrobust as pr

class Scaled(pr.Method):
    def loss(self, model, batch):
        return {} * batch.cross_entropy(model(batch.images))

@pr.hookimpl
def pacrobust_methods():
    return [pr.Entry("test-scaled", Scaled)]
"""


def test_edited_code_is_never_reused_in_silence(tmp_path, stop_at, capsys):
    def bench_with(scale):
        (tmp_path / "scaled.py").write_text(PLUGIN.format(scale))
        index().add_file(tmp_path / "scaled.py")
        return bench(tmp_path, method="test-scaled")["at", 0]

    stop_at(Trainer, "take_step", 6)
    with pytest.raises(KeyboardInterrupt):
        bench_with(1)
    (note,) = bench_with(0.5).notes
    assert note.text == "The source of the method 'test-scaled' changed after 1 epochs."
    capsys.readouterr()
    bench_with(0.5)
    assert "has changed" not in capsys.readouterr().err
    bench_with(0.25)
    assert "'test-scaled' has changed" in capsys.readouterr().err


def test_settings_that_come_too_late_are_named_and_not_stored_as_used(tmp_path, capsys):
    first = bench(tmp_path)["at", 0]
    late = {"evaluate__best_by": "robust-loss", "train__keep": [1], "probe__every": 1}
    run = bench(tmp_path, evaluate__attacks=["fgsm"], **late)["at", 0]
    assert "train.keep, evaluate.best_by, probe.every has no effect" in capsys.readouterr().err
    assert "fgsm" in run.evaluation["last"].attacks
    assert run.config["evaluate"]["best_by"] == "robust-accuracy"
    assert (run.config["train"], run.config["probe"]) == (
        first.config["train"],
        first.config["probe"],
    )


def test_the_latest_probe_is_under_the_present_settings(tmp_path):
    for loss in ("method", "cross-entropy", "method"):
        rows = bench(tmp_path, probe__loss=loss)["at", 0].probes
        assert rows.settings[rows["settings"][-1]]["loss"] == loss


def test_a_last_probe_that_failed_is_tried_again(tmp_path, stop_at):
    stop_at(probes, "take_probe", 3, MemoryError())
    assert bench(tmp_path)["at", 0].probes["step"].tolist() == [8, 9]
    assert bench(tmp_path)["at", 0].probes["step"].tolist() == [8, 9, 16]


def test_a_stop_during_a_probe_keeps_its_epoch_and_changes_nothing(tmp_path, stop_at):
    expected = bench(tmp_path, "whole")
    stop_at(probes, "take_probe", 1)
    with pytest.raises(KeyboardInterrupt):
        bench(tmp_path)
    assert pr.load(tmp_path / "out")["at", 0].epochs.rows == 2
    assert without_timings(bench(tmp_path)) == without_timings(expected)


def test_an_option_that_a_later_release_adds_is_no_change_of_settings(tmp_path, monkeypatch):
    table = recorder.measuring_table

    def older(*arguments):
        settings = table(*arguments)
        del settings["estimator"]["tolerance"], settings["density"]
        return settings

    with monkeypatch.context() as patch:
        patch.setattr(recorder, "measuring_table", older)
        bench(tmp_path)
    assert bench(tmp_path)["at", 0].probes.rows == 3
    filled = bench(tmp_path, probe__top=3)["at", 0].probes.settings
    assert filled[0] | {"top": 3} == filled[1]


def test_going_back_to_a_default_that_is_not_stored_probes_again(tmp_path):
    hinted = bench(tmp_path, probe__start="gradient")["at", 0].probes
    plain = bench(tmp_path)["at", 0].probes
    assert plain.rows == hinted.rows + 1
    assert [table.get("start") for table in plain.settings] == ["gradient", None]
    # A CPU has no TF32, so there is nothing new to measure.
    assert bench(tmp_path, probe__precision="tf32")["at", 0].probes.rows == plain.rows


def test_an_attack_around_one_with_omitted_options_is_found_in_its_own_score():
    @attrs.frozen(kw_only=True)
    class Around(pr.Attack):
        inner: pr.Attack = pr.component("attack", "random")

        def perturb(self, *given, **named):
            return self.inner.perturb(*given, **named)

    pr.registry.register("attack", "test-around", Around)
    data = torch.rand(4, 1, 4, 4), torch.arange(4) % 3
    score = pr.evaluate(with_batch_norm(), data, radius=0, attacks=Around())
    other = Around(inner={"boundary": "inside"})
    assert missing_attacks(score, [Around(), other]) == [other]
