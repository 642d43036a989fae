import re
from pathlib import Path

import numpy as np
import pytest

from tests import small
from tests.plugin_files import run, site_fixture  # noqa: F401

SAM = Path(__file__).parents[2] / "plugins/pacrobust-sam"


def test_once_installed_it_is_listed_and_trains_with_a_probe(site):
    site.add_project(SAM)
    assert re.search(r"\n  sam .*\[pacrobust-sam]", run("list").stdout)
    result = small.bench(Path(), method="sam")["at", 0]
    assert (result.epochs["log_sharpness"] > 0).all()
    assert np.isfinite(result.probes["eigenvalues"]).all()
    assert "pacrobust-sam" in result.provenance["plugins"]


def test_its_own_tests_pass(site):
    site.add_project(SAM)
    plain = ["-q", "-p", "no:cacheprovider", "--import-mode=importlib"]
    assert pytest.main([str(SAM), *plain]) == pytest.ExitCode.OK


def test_it_imports_the_public_api_alone():
    source = "".join(path.read_text("utf-8") for path in (SAM / "pacrobust_sam").glob("*.py"))
    imports = re.findall(r"^\s*((?:from|import) pacrobust.*)", source, re.MULTILINE)
    assert set(imports) == {"import pacrobust as pr"}
