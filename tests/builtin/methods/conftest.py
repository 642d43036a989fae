import attrs
import pytest

from tests.small import feed_of, random_split


@pytest.fixture
def batch():
    return next(feed_of(random_split(12), 12).epoch(0))


@pytest.fixture
def exact(batch):
    """The batch in float64."""
    images = batch.images.double()
    return attrs.evolve(batch, images=images, adversarial=images)
