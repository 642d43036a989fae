"""`evaluate` and `probe`, on runs and on weights under the key names that others publish."""

import json
import shutil
import sys

import attrs
import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn
from typer.testing import CliRunner

import pacrobust as pr
from pacrobust.cli.app import app
from pacrobust.config.layers import Override
from pacrobust.loading.opening import open_target
from pacrobust.loading.request import Request
from pacrobust.training.trainer import Trainer
from tests.builtin.models.published import PreAct, Wide, published
from tests.small import bench

DIGITS = ["--dataset", "digits", "--set", "dataset.test_size=40", "--radius", "0.05"]
FGSM = ["--attack", "fgsm"]
RAW = ["--normalization", "none"]
SMALL_PREACT = ["--model", '{ name = "preact-resnet", widths = [8, 16], depths = [1, 1] }']


def invoke(*arguments, code=0):
    result = CliRunner().invoke(app, [*map(str, arguments), "--device", "cpu"])
    assert result.exit_code == code, result.output
    return result


def document(*arguments):
    return json.loads(invoke(*arguments, "--json").stdout)


def refusal(*arguments):
    return " ".join(invoke(*arguments, code=2).stderr.split())


def saved(folder, content, name="weights.pt"):
    torch.save(content, folder / name)
    return folder / name


def digits(split="test"):
    found = getattr(pr.registry.create("dataset", "digits").load(None), split)
    images = torch.from_numpy(found.read_images())
    return images / (255 if images.dtype == torch.uint8 else 1), torch.from_numpy(
        found.read_labels()
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run with augmentation, a pool labelled by a teacher, and a kept epoch before its drop."""
    folder = tmp_path_factory.mktemp("run")
    method = {"name": "semi-supervised", "base": {"attack": {"steps": 1}}}
    changes = {"train__keep": [1], "train__augment": ["crop"], "probe__after_drops": []}
    return folder / "out/at-seed0", bench(folder, method=method, **changes)["at", 0]


def test_an_unused_block_is_named_and_robustbenchs_constants_are_used(tmp_path):
    network, (images, labels) = published(Wide, depth=1, channels=1), digits()
    constants = {"mu": torch.full((1, 1, 1, 1), 0.25), "sigma": torch.full((1, 1, 1, 1), 0.5)}
    file = saved(tmp_path, network.state_dict() | constants)
    model = ["--model", "wrn", "--set", "model.depth=10", "--set", "model.width=2"]
    given = ["evaluate", file, *model, "--dataset", "digits", "--set", "evaluate.attacks=[]"]
    result = invoke(*given, "--json")
    assert "sub_block1.layer.0" in result.stderr
    with torch.no_grad():
        expected = F.cross_entropy(network((images - 0.25) / 0.5), labels).item()
    assert json.loads(result.stdout)["clean"]["mean_loss"] == pytest.approx(expected, rel=1e-5)
    assert "the normalisation to apply is mean 0.25" in refusal(*given, *RAW)


def test_a_wrappers_constants_never_normalise_twice_in_silence(tmp_path):
    (tmp_path / "own.py").write_text(
        "from torch import nn\nfrom torchvision.transforms import Normalize\n"
        "def build():\n"
        "    net = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))\n"
        "    return nn.Sequential(Normalize(0.25, 0.5), net)\n"
    )
    layer, (images, labels) = nn.Linear(64, 10), digits()
    constants = {"0.mean": torch.tensor([0.25]), "0.std": torch.tensor([0.5])}
    file = saved(tmp_path, layer.state_dict(prefix="1.1.") | constants)
    given = ["evaluate", file, "--model", f"{tmp_path}/own.py:build", "--dataset", "digits"]
    given += ["--set", "evaluate.attacks=[]"]
    assert "add --normalization none" in " ".join(invoke(*given).output.split())
    expected = F.cross_entropy(layer((images.flatten(1) - 0.25) / 0.5), labels).item()
    for spelling in ("none", "None"):
        loss = document(*given, "--normalization", spelling)["clean"]["mean_loss"]
        assert loss == pytest.approx(expected, rel=1e-5)


def test_the_wrong_shortcut_is_never_silent(tmp_path):
    network = published(PreAct, widths=(8, 16), depth=1, channels=1, raw=True, norm=False)
    file = saved(tmp_path, network.state_dict())
    given = ["evaluate", file, *SMALL_PREACT, *DIGITS, *RAW, *FGSM]
    assert "final_norm=false --set model.shortcut=raw" in refusal(*given)
    given += ["--set", "model.final_norm=false"]
    assert "That does not settle it" in document(*given)["warnings"][0]

    (images, labels), optimizer = digits("train"), torch.optim.Adam(network.parameters(), 0.02)
    for rows in torch.randint(len(images), (80, 32)):
        optimizer.zero_grad()
        F.cross_entropy(network(images[rows]), labels[rows]).backward()
        optimizer.step()
    saved(tmp_path, network.state_dict())
    assert "Add --set model.shortcut=raw" in refusal(*given)
    assert "probably wrong" in document(*given, "--set", "model.shortcut=activated")["warnings"][0]
    assert document(*given, "--set", "model.shortcut=raw")["warnings"] == []


@pytest.mark.parametrize("weights", ["last", "best"])
def test_evaluate_repeats_a_runs_own_score(run, weights):
    found = document("evaluate", run[0], "--weights", weights, "--pr")
    stored = run[1].evaluation[weights]
    assert (found["clean_accuracy"], found["epoch"]) == (stored.clean_accuracy, stored.epoch)
    assert found["robust_accuracy"] == stored.robust_accuracy
    assert [pr["mean"]["value"] for pr in found["pr"].values()] == [
        outcome.mean().value for outcome in stored.pr.values()
    ]


@pytest.mark.parametrize(("weights", "row"), [("last", -1), ("epoch-1", 0)])
def test_probe_repeats_a_runs_own_probe_and_changes_no_file(run, weights, row):
    def files():
        return {path: path.read_bytes() for path in run[0].iterdir()}

    before, found = files(), document("probe", run[0], "--weights", weights)
    for column in ("lr", "eigenvalues", "noise", "variance", "transient_variance"):
        np.testing.assert_array_equal(found[column], run[1].probes[column][row])
    np.testing.assert_allclose(np.sum(list(found["layers"].values()), axis=0), 1)
    assert files() == before


def test_a_restored_trainer_goes_on_as_the_run_would_have(tmp_path):
    for out, epochs in (("short", 1), ("long", 2)):
        bench(tmp_path, out, train__epochs=epochs, probe__every=0, evaluate__every=0)
    target = open_target(Request(tmp_path / "short/at-seed0", device="cpu"))
    trainer = Trainer.at(target.snapshot)
    rates = np.full(2 * trainer.feed.steps, target.snapshot.rates[-1])
    trainer.schedule = attrs.evolve(trainer.schedule, rates=rates)
    list(trainer.train_epoch())
    for network, out in ((trainer.network, "long"), (target.snapshot.network, "short")):
        expected = safetensors.torch.load_file(tmp_path / out / "at-seed0/last.safetensors")
        torch.testing.assert_close(dict(network.module.state_dict()), expected, rtol=0, atol=0)


def test_flags_change_a_runs_threat_attacks_and_sample(run):
    attacks = ["--attack", "fgsm", "--attack", '{ name = "pgd", steps = 2 }']
    given = ["evaluate", run[0], *attacks, "--radius", "4/255", "--set", "dataset.test_size=20"]
    lines = invoke(*given).stdout.splitlines()
    assert lines[2].startswith("clean accuracy")
    assert [line.split("  ")[0] for line in lines[-3:]] == [
        "fgsm, L∞ 4/255",
        "pgd-2, L∞ 4/255",
        "worst case of these",
    ]
    assert lines[-1].endswith("n = 20)")


def test_clean_accuracy_is_printed_before_any_attack_runs(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pacrobust.evaluation.scoring.Scorer.add_attacks", interrupt)
    accuracy = run[1].evaluation["last"].clean_accuracy
    assert f"clean accuracy {accuracy:.2%}" in invoke("evaluate", run[0], code=130).stdout


def test_our_own_file_states_its_model_and_normalisation(run):
    given = [run[0] / "last.safetensors", "--dataset", "digits", "--set", "dataset.test_size=60"]
    found = document("evaluate", *given, *FGSM)
    assert found["clean_accuracy"] == run[1].evaluation["last"].clean_accuracy
    assert "Add --lr" in refusal("probe", *given)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda weights: {f"module.{key}": value for key, value in weights.items()},
        lambda weights: {"state_dict": {f"_orig_mod.module.{k}": v for k, v in weights.items()}},
        lambda weights: {"model": {k: v.double() for k, v in weights.items()}, "epoch": 3},
        lambda weights: {"net": weights, "optimizer": {"state": {0: weights}, "param_groups": []}},
        lambda weights: {"state_dict": {f"model.{key}": value for key, value in weights.items()}},
    ],
)
def test_wrapped_and_nested_weights_load(run, tmp_path, wrap):
    weights = safetensors.torch.load_file(run[0] / "last.safetensors")
    overrides = map(Override.parse, ["model=mlp", "model.widths=[16]", "dataset=digits"])
    request = Request(saved(tmp_path, wrap(weights)), None, "none", list(overrides), device="cpu")
    torch.testing.assert_close(
        dict(open_target(request).snapshot.network.module.state_dict()), weights
    )


@pytest.mark.parametrize("model", ["my_nets:build", "my_nets.py:build"])
def test_a_users_function_builds_the_model(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "my_nets", raising=False)
    (tmp_path / "my_nets.py").write_text(
        "from torch import nn\n"
        "def build(classes):\n"
        "    return nn.Sequential(nn.Flatten(), nn.Linear(64, classes))\n"
    )
    torch.manual_seed(0)
    network, (images, labels) = nn.Sequential(nn.Flatten(), nn.Linear(64, 10)), digits("train")
    given = ["probe", saved(tmp_path, network.state_dict()), "--model", model, *DIGITS]
    given += ["--normalization", "0.5/0.25", "--lr", "0.01", "--top", "1", "--method", "standard"]
    assert "'classes'" in refusal(*given)
    found = document(*given, "--set", "model.classes=10", "--set", "probe.noise_batches=3")

    inputs = F.pad((images.flatten(1) - 0.5) / 0.25, (0, 1), value=1)
    p = network((images - 0.5) / 0.25).softmax(1).detach()
    outputs = torch.diag_embed(p) - p[:, :, None] * p[:, None]
    hessian = outputs.flatten(1).T @ (inputs[:, :, None] * inputs[:, None]).flatten(1) / len(labels)
    hessian = hessian.view(10, 10, 65, 65).transpose(1, 2).reshape(650, 650)
    expected = torch.linalg.eigvalsh(hessian)[-1].item() + 5e-4
    assert found["eigenvalues"][0] == pytest.approx(expected, rel=1e-3)
    assert "no better than guessing" in found["warnings"][0]


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return shutil.copyfile, (__file__, str(self.path))


def test_a_file_runs_no_code(tmp_path):
    file = saved(tmp_path, {"model": Payload(tmp_path / "ran")})
    assert "could run code" in refusal("evaluate", file, "--model", "mlp", *DIGITS, *RAW)
    (tmp_path / "named.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    about = {"epoch": 0, "mean": [0], "std": [1], "model": {"name": f"{tmp_path}/named.py:build"}}
    file = tmp_path / "named.safetensors"
    safetensors.torch.save_file({"a": torch.ones(2, 2)}, file, {"pacrobust": json.dumps(about)})
    refusal("evaluate", file, *DIGITS)
    assert not (tmp_path / "ran").exists()


def test_mistakes_with_a_file_are_explained(run, tmp_path):
    weights = safetensors.torch.load_file(run[0] / "last.safetensors")
    file, mlp = saved(tmp_path, weights), ["--model", "mlp", "--set", "model.widths=[16]"]
    both = saved(tmp_path, {"model": weights, "ema": weights}, "both.pt")
    broken = saved(tmp_path, weights | {"1.bias": weights["1.bias"] * torch.nan}, "nan.pt")
    (tmp_path / "cut.pt").write_bytes(file.read_bytes()[:500])
    for arguments, message in [
        ([file, *mlp, *DIGITS], "--normalization none"),
        ([file, *mlp, *DIGITS, "--normalization", "1,1,1/1"], "1 channels"),
        ([file, *mlp, *DIGITS, "--normalization", "cifar"], "MEAN/STD"),
        ([file, *DIGITS, *RAW], "Add --model"),
        ([file, *mlp, *RAW], "Add --dataset"),
        ([file, "--model", "mlp", *DIGITS, *RAW], "missing from the file: 5.weight, 5.bias"),
        ([file, "--model", "mlp", *DIGITS, *RAW], "(16, 64) for the model's (256, 64)"),
        ([file, "--model", "nowhere.py:build", *DIGITS, *RAW], "no file nowhere.py"),
        ([both, *mlp, *DIGITS, *RAW], "several sets of weights: model, ema"),
        ([broken, *mlp, *DIGITS, *RAW], "NaN, in 1.bias"),
        ([tmp_path / "cut.pt", *mlp, *DIGITS, *RAW], "damaged"),
        ([tmp_path / "absent.pt"], "There is no"),
    ]:
        assert message in refusal("evaluate", *arguments)
    invoke("evaluate", both, "--weights", "ema", *mlp, *DIGITS, *RAW, *FGSM)


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        ("evaluate", ["--weights", "epoch-2"], "Did you mean 'epoch-1'"),
        ("evaluate", ["--radius", "8"], "8/255"),
        ("evaluate", ["--set", "train.lr=1"], "does not use train.lr"),
        ("evaluate", ["--model", "wrn"], "knows its own model"),
        ("evaluate", RAW, "knows its own normalisation"),
        ("probe", ["--set", "train.epochs=9"], "does not use train.epochs"),
        ("evaluate", ["--radius", "0.1", "--radius=0.2"], "given 0.1 and 0.2"),
        ("probe", ["--set", "probe.density=1000000"], "past the limit"),
        ("probe", ["--top", "4"], "needs more than 4 batches"),
    ],
)
def test_mistakes_with_a_run_are_explained(run, command, arguments, message):
    assert message in refusal(command, run[0], *arguments)


def test_a_suites_folder_lists_its_runs(run):
    assert "at-seed0" in refusal("evaluate", run[0].parent)
