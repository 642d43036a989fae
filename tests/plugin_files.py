"""Installing plugins for one test, and running commands in this process."""

import importlib
import sys
import tomllib

import pytest
from typer.testing import CliRunner

from pacrobust.cli.app import app
from pacrobust.discovery.index import index


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


class Site:
    """A folder on sys.path that holds distributions as pip would leave them."""

    def __init__(self, folder):
        self.folder = folder

    def add(self, distribution, source):
        module = distribution.replace("-", "_")
        (self.folder / f"{module}.py").write_text(source, encoding="utf-8")
        self.declare(distribution, f"[pacrobust]\nplugin = {module}\n")

    def add_project(self, root):
        project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        ((name, module),) = project["entry-points"]["pacrobust"].items()
        sys.path.insert(0, str(root))
        self.declare(project["name"], f"[pacrobust]\n{name} = {module}\n")

    def declare(self, distribution, entry_points):
        info = self.folder / f"{distribution.replace('-', '_')}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n"
        )
        (info / "entry_points.txt").write_text(entry_points)
        importlib.invalidate_caches()
        importlib.metadata.MetadataPathFinder().invalidate_caches()
        index.cache_clear()


@pytest.fixture(autouse=True, name="site")
def site_fixture(tmp_path_factory, monkeypatch):
    """Give a test a registry, a sys.path and a working folder of its own."""
    folder = tmp_path_factory.mktemp("site")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))
    before = set(sys.modules)
    index.cache_clear()
    yield Site(folder)
    index.cache_clear()
    for name in set(sys.modules) - before:
        if str(folder.parent) in (vars(sys.modules[name]).get("__file__") or ""):
            del sys.modules[name]
