"""No prior may have seen the certified images, by whatever way."""

from pathlib import Path

import attrs
import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from tests.small import bench, with_batch_norm

QUICK = {"radius": 0.05, "epochs": 0, "draws": 5}
TRAINED = QUICK | {"prior": "trained", "train": {"epochs": 2}}


def test_given_weights_are_refused_for_one_shared_image_in_any_format_under_any_label(blobs):
    (images, labels), (others, other_labels) = blobs(200), blobs(50, seed=1)
    pixels = (images * 255).to(torch.uint8)
    others[17] = pixels[123] * (1 / 255)
    with pytest.raises(pr.InputError, match="saw 1 of the 200 images to certify"):
        pr.certify(with_batch_norm(), (pixels, labels), prior_data=(others, other_labels), **QUICK)


def test_a_chance_copy_in_a_large_sample_counts_as_an_error(blobs):
    images, labels = blobs(1000)[0], torch.zeros(1000, dtype=torch.long)
    always_right = nn.Sequential(nn.Flatten(), nn.Linear(16, 2))
    always_right[1].bias.data[0] = 100
    found = pr.certify(
        always_right,
        (images, labels),
        prior_data=(images[:2], labels[:2]),
        **QUICK | {"draw_size": 4000},
    )
    assert found.copies == found.prior_errors == 2
    assert found.sampled_risk == pytest.approx(0.002, abs=0.001)


def test_an_oversampled_dataset_is_no_independent_sample(blobs):
    twice = tuple(torch.cat([tensor, tensor]) for tensor in blobs(100))
    with pytest.raises(pr.InputError, match="100 of the 200 images to certify repeat"):
        pr.certify(with_batch_norm(), twice, **QUICK)


def test_a_trained_prior_does_not_change_by_one_bit_with_the_certified_images(blobs, tmp_path):
    def certified(images, labels):
        found = pr.certify(with_batch_norm(), (images, labels), **TRAINED)
        return found.posterior, found.draw().module.model[1].running_mean.tolist()

    images, labels = blobs(12)
    unchanged = certified(images, labels)
    matters = []
    for row in range(12):
        other_images, other_labels = images.clone(), labels.clone()
        other_images[row], other_labels[row] = 1 - images[row], (labels[row] + 1) % 3
        matters.append(certified(other_images, other_labels) != unchanged)
    assert sum(matters) == 6


@attrs.frozen(kw_only=True)
class Smuggling(pr.Wrapper):
    """Makes its own batches from a file, without the setup."""

    file: Path = pr.option()

    def prepare(self, source, setup):
        saved = np.load(self.file)
        split = pr.Split(saved["image"][:, None], saved["label"])
        return type(source)(split, source.device)


@pytest.mark.parametrize(("name", "key"), [("semi-supervised", "pool"), ("smuggling", "file")])
def test_a_pool_behind_the_prior_must_not_hold_them(name, key, blobs, tmp_path):
    pr.registry.register("method", "smuggling", Smuggling)
    for seed in (0, 1):
        images, labels = blobs(100, seed)
        pixels = (images * 255).to(torch.uint8)
        np.savez(tmp_path / f"{seed}.npz", image=pixels[:, 0], label=labels)
    clean, leaky = ({"name": name, key: tmp_path / f"{seed}.npz"} for seed in (0, 1))
    assert pr.certify(with_batch_norm(), (pixels, labels), method=clean, **TRAINED).examples == 50
    with pytest.raises(pr.InputError, match="saw 50 of the 50 images"):
        pr.certify(with_batch_norm(), (pixels, labels), method=leaky, **TRAINED)


@attrs.frozen(kw_only=True)
class Patients(pr.Dataset):
    """100 patients with 3 images each."""

    normalised: bool = False

    def load(self, root):
        images = np.random.default_rng(0).random((360, 1, 4, 4), np.float32)
        labels, groups = np.arange(360) % 2, np.arange(300) // 3
        return pr.Data(
            train=pr.Split(images[:300], labels[:300], None if self.normalised else groups),
            test=pr.Split(images[300:], labels[300:]),
            classes=("a", "b"),
            normalization=pr.Normalization(0.4, 0.3) if self.normalised else pr.Normalization(),
        )


@attrs.frozen(kw_only=True)
class Pretrained(pr.Model):
    def build(self, spec):
        module = nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.Linear(8, spec.classes))
        module[1].weight.data = torch.linspace(-1, 1, 512).view(8, 64)
        return module


@attrs.frozen(kw_only=True)
class WithConstants(pr.Model):
    """It brings the constants of `Patients` along."""

    def build(self, spec):
        return nn.Sequential(nn.Flatten(), nn.Linear(16, spec.classes))

    def normalization(self, spec):
        return pr.Normalization(0.4, 0.3)


@pytest.fixture
def certify_run(tmp_path):
    pr.registry.register("dataset", "patients", Patients)
    pr.registry.register("model", "pretrained", Pretrained)
    pr.registry.register("model", "with-constants", WithConstants)

    def run(certify, **overrides):
        table = {"loss": "pr", "epochs": 1, "draws": 5} | certify
        changes = {"train__epochs": 1, "probe__every": 0} | overrides
        return bench(tmp_path, certify=table, **changes)["at", 0]

    return run


def the_certificate(run):
    (certificate,) = run.certificates.values()
    return certificate


def test_a_patient_counts_once_and_is_on_one_side(certify_run):
    run = certify_run(
        {"prior": "trained", "alone": True}, dataset="patients", evaluate__validation=0
    )
    assert the_certificate(run).examples == 50
    assert "trained on 150 other images" in the_certificate(run).origin


SPARE_POOL = {"name": "semi-supervised", "base": "standard"}
OF_TEACHER = SPARE_POOL | {"split": "spare", "teacher": SPARE_POOL | {"dataset": "digits"}}


@pytest.mark.parametrize(
    ("certify", "overrides", "message"),
    [
        ({"prior": "given", "images": "train"}, {}, "through the run's training images"),
        ({"prior": "given"}, {"dataset": "patients"}, "none is spare"),
        ({"prior": "given"}, {"method": SPARE_POOL}, "through its pool 'spare'"),
        ({"prior": "trained", "images": "spare"}, {"method": SPARE_POOL}, "its pool 'spare'"),
        ({"prior": "trained"}, {"method": OF_TEACHER, "evaluate__validation": 0}, "pool 'train'"),
        (
            {"prior": "given"},
            {"dataset": {"name": "patients", "train_size": 100}},
            "other images of .* of the groups",
        ),
        (
            {"prior": "given"},
            {"dataset": {"name": "patients", "train_size": 100, "normalised": True}},
            "through its normalisation",
        ),
        (
            {},
            {"dataset": {"name": "patients", "normalised": True}, "model": "with-constants"},
            "through its normalisation",
        ),
        ({}, {"model": "pretrained"}, "comes with trained weights"),
        ({"prior": "given", "weights": "epoch-3"}, {}, "will have no weights 'epoch-3'"),
    ],
)
def test_a_suite_is_refused_before_anything_trains(
    certify, overrides, message, certify_run, tmp_path
):
    with pytest.raises(pr.InputError, match=message):
        certify_run(certify, **overrides)
    assert not (tmp_path / "out").exists()


def test_the_users_word_on_pretrained_weights_is_part_of_the_sentence(certify_run):
    run = certify_run({"unseen": True, "alone": True}, model="pretrained")
    assert "provided that the pretrained weights never saw" in the_certificate(run).sentence
    assert the_certificate(run).prior == "trained"


def test_a_certificate_uses_no_statistic_of_the_dataset(certify_run, tmp_path):
    run = certify_run({"alone": True}, dataset={"name": "patients", "normalised": True})
    (path,) = (tmp_path / "out" / "at-seed0").glob("certificate-*.safetensors")
    assert rb"\"normalization\": {\"mean\": [0.5], \"std\": [0.5]}" in path.read_bytes()
    assert run.provenance["normalization"]["mean"] == [0.4]


def test_the_priors_teacher_learns_from_the_priors_share_alone(certify_run):
    sizes = []

    @attrs.frozen(kw_only=True)
    class Counting(pr.Method):
        def loss(self, model, batch):
            sizes.append(len(batch))
            return batch.cross_entropy(model(batch.images))

    pr.registry.register("method", "counting", Counting)
    table = {"prior": "trained", "prior_share": 0.2, "epochs": 0, "alone": True}
    run = certify_run(table, method=SPARE_POOL | {"teacher": "counting"})
    assert (sizes, the_certificate(run).examples) == ([20], 80)
