import copy
import json
import shutil

import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.config.describe import label_of, to_table
from tests.cli.test_targets import invoke
from tests.small import bench

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")

RADIUS = 0.1
BRIEF = {"train__epochs": 1, "train__drops": [], "probe__every": 0, "evaluate__pr__draws": 0}


def linear(seed, features=12, classes=2):
    layer, generator = nn.Linear(features, classes), torch.Generator().manual_seed(seed)
    with torch.no_grad():
        layer.weight.normal_(generator=generator)
        layer.bias.copy_(-0.5 * layer.weight.sum(1))
    return layer


def data_of(model, shape=(12,)):
    images = 0.2 + 0.6 * torch.rand(60, *shape, generator=torch.Generator().manual_seed(0))
    return images, model(images).argmax(1)


def transfer(source, **options):
    return pr.registry.create("attack", "transfer", source=source, **options)


def perturbed(attack, model, images):
    labels, threat = torch.zeros(len(images), dtype=torch.long), pr.Threat(radius=RADIUS)
    return attack.perturb(model, images, labels, threat, generator=torch.Generator())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("source")
    bench(root, **BRIEF)
    return root / "out" / "at-seed0"


def test_the_points_lie_at_the_sources_far_corner_and_the_target_judges_them():
    source, target = linear(1).double().train(), linear(2)
    with torch.no_grad():
        source.weight += target.weight
    images, labels = data_of(target)
    before = copy.deepcopy(source.state_dict())
    score = pr.evaluate(target, (images, labels), radius=RADIUS, attacks=transfer(source))
    corner = images + RADIUS * (source.weight[1 - labels] - source.weight[labels]).sign().float()
    expected = (target(corner).argmax(1) == labels).numpy()
    assert 0 < expected.mean() < 1
    assert np.array_equal(score.robust, expected)
    assert source.training
    assert source.weight.grad is None
    assert torch.equal(source.weight, before["weight"])


def test_a_module_is_stored_by_its_weights():
    tables = [json.dumps(to_table(transfer(linear(seed)))) for seed in (1, 1, 2)]
    assert tables[0] == tables[1] != tables[2]
    assert "source=Linear " in label_of(transfer(linear(1)))


def test_a_folder_gives_the_points_of_its_network_and_reads_no_data(folder, monkeypatch):
    network = pr.load_snapshot(folder, "best", device="cpu").network
    monkeypatch.delattr("pacrobust.assembly.datasets.DatasetCache.load")
    images = torch.rand(5, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    attack = transfer(folder, weights="best")
    assert torch.equal(perturbed(attack, network, images), perturbed(attack.base, network, images))
    assert label_of(attack).startswith("transfer source=at-seed0 weights=best base=(pgd-20) ")


def test_a_source_of_other_classes_or_images_is_refused(folder):
    target, images = nn.Sequential(nn.Flatten(), linear(0, 64, 3)), torch.zeros(2, 1, 8, 8)
    with pytest.raises(pr.InputError, match="has 10 classes, and the target 3"):
        perturbed(transfer(folder), target, images)
    with pytest.raises(pr.InputError, match=r"trained on images of shape \(1, 8, 8\)"):
        perturbed(transfer(folder), target, torch.zeros(2, 1, 9, 9))
    with pytest.raises(pr.InputError, match="cannot take a batch"):
        perturbed(transfer(linear(0)), target, images)


def test_a_run_with_other_names_for_its_classes_is_refused(folder, monkeypatch):
    (run,) = pr.load(folder).values()
    run.provenance["classes"] = list("abcdefghij")
    monkeypatch.setattr(pr, "load", lambda _: pr.Results([run]))
    transfer(folder).check_classes(tuple("abcdefghij"))
    transfer(folder).check_classes(tuple("0123456789"))
    with pytest.raises(pr.InputError, match="class 8 is 'i', and the target's is 'j'"):
        transfer(folder).check_classes(tuple("abcdefghji"))


def test_weights_that_have_changed_are_another_attack(folder, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "moved")
    first = transfer(moved)
    file = moved / "last.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + bytes(4))
    assert transfer(moved).fingerprint != first.fingerprint
    with pytest.raises(pr.InputError, match="fingerprint"):
        perturbed(first, nn.Identity(), torch.zeros(2, 1, 8, 8))


def test_a_missing_source_stops_a_suite_before_it_trains(tmp_path):
    with pytest.raises(pr.InputError, match="is not a run's folder"):
        bench(tmp_path, evaluate__attacks=[{"name": "transfer", "source": str(tmp_path / "no")}])
    assert not list(tmp_path.rglob("results.h5"))


def test_other_classes_are_refused_before_any_attack(folder):
    target = linear(0, 64, 3)
    attacks = [{"name": "pgd", "steps": 10**6}, transfer(folder)]
    with pytest.raises(pr.InputError, match="has 10 classes, and the target 3"):
        pr.evaluate(target, data_of(target, (64,)), radius=RADIUS, attacks=attacks)


def test_a_stored_run_stays_usable_after_its_source_is_gone(folder, tmp_path):
    source = shutil.copytree(folder, tmp_path / "source")
    attacks = [{"name": "transfer", "source": str(source), "base": {"steps": 2}}]
    given = {"evaluate__attacks": attacks, "evaluate__examples": 0, **BRIEF}
    score = bench(tmp_path, **given)["at", 0].evaluation["last"]
    assert score.robust_accuracy < score.clean_accuracy
    shutil.rmtree(source)
    run = tmp_path / "out" / "at-seed0"
    assert pr.load_snapshot(run, device="cpu").epoch == 0
    invoke("evaluate", run, "--save", "--pr", "--set", "evaluate.pr.draws=2")
    invoke("certify", run, "--set", "draws=4", "--set", "epochs=0")
    later = bench(
        tmp_path, **given | {"evaluate__attacks": [*attacks, "fgsm"], "evaluate__examples": 2}
    )
    assert list(later["at", 0].evaluation["last"].attacks) == [*score.attacks, "fgsm"]
    with pytest.raises(pr.InputError, match="is not a run's folder"):
        bench(tmp_path, **given, evaluate__threats=["l2:0.5"])
