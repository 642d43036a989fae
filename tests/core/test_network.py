import random
import tracemalloc

import attrs
import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.core import device as devices
from pacrobust.core.modes import frozen_statistics
from pacrobust.core.network import build_network
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from tests.small import CPU, network_of, with_batch_norm

SPEC = pr.Spec(channels=3, height=4, width=4, classes=5)


@attrs.frozen(kw_only=True)
class Given(pr.Model):
    make: object

    def build(self, spec):
        return self.make()


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 2, 3), nn.Linear(8, 5)

    def forward(self, images):
        return self.head(self.conv(images).view(len(images), -1))


def built(make, precision="float32"):
    normalization = pr.Normalization((0.1, 0.2, 0.3), (0.5, 1, 2))
    return build_network(Given(make=make), SPEC, normalization, Streams(0, CPU), precision)


def convolutional():
    return nn.Sequential(nn.Conv2d(3, 5, 4), nn.Flatten())


@pytest.mark.parametrize(("make", "fast"), [(convolutional, True), (Viewing, False)])
def test_the_network_normalises_and_goes_channels_last_where_it_can(make, fast):
    network, images = built(make), torch.linspace(0, 1, 96).view(2, 3, 4, 4)
    mean, std = (torch.tensor(v).view(3, 1, 1) for v in ((0.1, 0.2, 0.3), (0.5, 1, 2)))
    assert torch.allclose(network(images), network.module((images - mean) / std), atol=1e-6)
    assert (network.layout == torch.channels_last) == fast


def test_bfloat16_is_for_training_and_a_measuring_copy_is_float32():
    images = torch.linspace(0, 1, 96).view(2, 3, 4, 4)
    low, exact = built(convolutional, "bfloat16"), built(convolutional)
    assert low(images).dtype == torch.float32
    assert not torch.equal(low(images), exact(images))
    assert torch.equal(low.measuring_copy()(images), exact(images))


def test_a_model_with_the_wrong_number_of_classes_is_refused():
    with pytest.raises(pr.InputError, match=r"\(N, 5\).*\(2, 48\)"):
        built(nn.Flatten)


def test_a_missing_device_is_an_error_and_no_fallback():
    with pytest.raises(pr.InputError, match="no device 'cuda:99'"):
        devices.select("cuda:99")


@pytest.mark.parametrize("statistics", ["batch", "running"])
def test_frozen_statistics_leave_buffers_and_flags_as_they_were(statistics):
    network, images = network_of(with_batch_norm), torch.linspace(0, 1, 64).view(4, 1, 4, 4)
    network.module[4].eval()
    before = [b.clone() for b in network.buffers()], [m.training for m in network.modules()]
    with frozen_statistics(network, statistics):
        logits = network(images)
    assert all(map(torch.equal, network.buffers(), before[0]))
    assert [module.training for module in network.modules()] == before[1]
    assert torch.equal(logits, network.train(statistics == "batch")(images))


def test_a_stream_stands_in_for_all_global_generators_and_restores_them():
    def draw():
        return random.random(), np.random.rand(), torch.rand(1).item()  # noqa: NPY002

    def inside(*key):
        with Streams(0, CPU).as_global(*key):
            return draw()

    with Streams(1, CPU).as_global("outer"):
        undisturbed = draw()
    with Streams(1, CPU).as_global("outer"):
        first, again, other = inside("a", 1), inside("a", 1), inside("a", 2)
        assert draw() == undisturbed
    assert first == again
    assert all(a != b for a, b in zip(first, other, strict=True))


def test_streaming_from_a_memory_map_gives_the_resident_batches(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 4, 4, 3), np.uint8)
    np.save(tmp_path / "x.npy", pixels)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r").transpose(0, 3, 1, 2)
    split = pr.Split(mapped, np.arange(20)).take(np.arange(3, 20))
    for resident in (True, False):
        batches = list(SplitSource(split, CPU, resident=resident).epoch(5, torch.Generator()))
        assert [len(batch) for batch in batches] == [5, 5, 5, 2]
        labels = torch.cat([batch.labels for batch in batches])
        assert sorted(labels.tolist()) == list(range(3, 20))
        expected = torch.from_numpy(pixels[labels.numpy()]).permute(0, 3, 1, 2) / 255
        assert torch.equal(torch.cat([batch.images for batch in batches]), expected)


def test_on_a_cpu_a_source_holds_no_copy_of_its_images():
    split = pr.Split(np.zeros((2000, 3, 32, 32), np.uint8), np.zeros(2000, int))
    tracemalloc.start()
    next(SplitSource(split, CPU).in_order(10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < split.images.nbytes / 20
