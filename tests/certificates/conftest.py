import pytest
import torch


@pytest.fixture
def blobs():
    """Make 1×4×4 images of three classes, each brighter in a row of its own."""

    def make(count, seed=0):
        generator = torch.Generator().manual_seed(seed)
        labels = torch.randint(3, (count,), generator=generator)
        images = 0.6 * torch.rand(count, 1, 4, 4, generator=generator)
        images[torch.arange(count), 0, labels] += 0.4
        return images, labels

    return make
