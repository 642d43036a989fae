import pytest

from tests.small import feed_of, random_split


@pytest.fixture
def batch():
    return next(feed_of(random_split(12), 12).epoch(0))
