import shutil

import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

import pacrobust as pr
from pacrobust.cli.app import app
from pacrobust.storage.lock import locked
from tests.small import bench

QUICK = ("--set", "draws=20", "--set", "epochs=1")
FILE = ("--model", "mlp", "--set", "model.widths=[16]", "--dataset", "digits")


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    bench(folder, probe__every=0)
    return folder / "out" / "at-seed0"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "at-seed0")


@pytest.fixture
def file(trained, tmp_path):
    torch.save(load_file(trained / "last.safetensors"), tmp_path / "mine.pt")
    return tmp_path / "mine.pt"


def test_it_prints_the_sentence_that_it_stores_and_does_not_redo_it(run):
    command = ("certify", run, "--attack", "fgsm", "--radius", "4/255", "--weights", "best", *QUICK)
    first = invoke(*command)
    assert first.exit_code == 0, first.output
    (found,) = pr.load(run)["at", 0].certificates.values()
    assert first.stdout.startswith(f"at, seed 0: {found.sentence}\n")
    assert "under the attack fgsm within L∞ 4/255" in found.sentence
    assert "the prior's own fixed network" in first.stdout
    written = (run / "checkpoint.pt").stat().st_mtime_ns
    assert invoke(*command).stdout == first.stdout
    assert (run / "checkpoint.pt").stat().st_mtime_ns == written


def test_a_second_certificate_for_one_loss_comes_with_the_price_of_choosing(run):
    assert "priors =" not in invoke("certify", run, *QUICK).stdout
    second = invoke("certify", run, "--prior", "trained", *QUICK).stdout
    assert "make it with priors = 2" in second
    assert [c.examples for c in pr.load(run)["at", 0].certificates.values()] == [100, 50]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--weights", "last", "--set", "images=train"), "saw 100 of the 100 images"),
        (("--set", "draw=5"), "Did you mean 'draws'"),
        (("--model", "mlp"), "for a file of weights"),
        (("--radius", "8"), "8/255"),
    ],
)
def test_a_mistake_exits_with_2_and_stores_nothing(arguments, message, run):
    result = invoke("certify", run, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not pr.load(run)["at", 0].certificates


def test_it_does_not_write_to_a_run_that_is_in_use(run):
    with locked(run):
        assert "is writing to" in invoke("certify", run, *QUICK).stderr


def test_a_files_weights_are_certified_on_the_images_that_they_did_not_see(file, tmp_path):
    command = ("certify", file, *FILE, "--normalization", "none", "--out", tmp_path / "o", *QUICK)
    assert "--trained-on train" in invoke(*command).stderr
    leaky = invoke(*command, "--trained-on", "train", "--set", "images=train")
    assert "saw 1200 of the 1200 images" in leaky.stderr
    assert invoke(*command, "--trained-on", "train", "--set", "unseen=true").exit_code == 2
    result = invoke(*command, "--trained-on", "train")
    assert "over the 597 test images" in result.stdout, result.output
    assert "provided that the given weights were neither trained nor chosen" in result.stdout
    (saved,) = (tmp_path / "o").glob("*.safetensors")
    assert torch.equal(load_file(saved)["prior/1.weight"], torch.load(file)["1.weight"])


def test_nobodys_word_is_taken_for_a_runs_own_file(run):
    result = invoke("certify", run / "last.safetensors", *FILE, "--trained-on", "other")
    assert "belongs to a run" in result.stderr


def test_the_certified_suite_prints_four_certificates_and_trains_no_other_network(tmp_path):
    small = ["dataset=digits", "train.epochs=1", "certify.epochs=1", "certify.draws=3"]
    command = ["bench", "--suite", "certified", "--out", tmp_path]
    command += [word for each in small for word in ("--set", each)]
    assert "certifying" in invoke(*command, "--only", "pr-trained", "--dry-run").stdout
    result = invoke(*command)
    assert result.exit_code == 0, result.output
    runs = pr.load(tmp_path).values()
    found = [certificate for run in runs for certificate in run.certificates.values()]
    assert {(c.loss, c.prior) for c in found} == {
        (loss, prior) for loss in ("pr", "attack") for prior in ("initial", "trained")
    }
    assert all(certificate.sentence in result.stdout for certificate in found)
    assert not any(run.epochs.rows for run in runs)


def test_a_verifier_certifies_the_worst_case_of_a_run_or_a_file(run, file, tmp_path):
    worst = ("--verifier", "ibp", "--attack", "fgsm", "--radius", "0.01", *QUICK)
    result = invoke("certify", run, "--weights", "last", *worst)
    (found,) = pr.load(run)["at", 0].certificates.values()
    assert (found.loss, found.verifier) == ("verified", "ibp")
    assert found.sentence in result.stdout
    of_file = (*FILE, "--normalization", "none", "--trained-on", "train", "--out", tmp_path / "o")
    assert "under the worst perturbation" in invoke("certify", file, *of_file, *worst).stdout
    assert "no proof for L2" in invoke("certify", run, *worst, "--norm", "l2").stderr
