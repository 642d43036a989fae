import numpy as np
import pytest

import pacrobust as pr


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """A cache of the test's own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("PACROBUST_CACHE", str(folder))
    return folder / "decoded"


@pytest.fixture
def root(tmp_path_factory):
    """A data folder. The name of `tmp_path` would mention the test's dataset."""
    return tmp_path_factory.mktemp("root")


@pytest.fixture
def load(root):
    def load(name, folder=root, **options):
        return pr.registry.create("dataset", name, **options).load(folder)

    return load


@pytest.fixture
def assert_same():
    def check(split, examples):
        np.testing.assert_array_equal(split.read_images(), examples[0], strict=True)
        np.testing.assert_array_equal(split.read_labels(), examples[1])

    return check
