import tracemalloc

import numpy as np
import torch

import pacrobust as pr
from pacrobust.core.source import SplitSource
from tests.small import CPU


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
