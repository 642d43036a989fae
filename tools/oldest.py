"""Write a pip constraints file that pins each dependency to its lower bound.

Usage: python tools/oldest.py FILE
"""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
pins = [
    f"{requirement.name}=={bound.version}"
    for requirement in map(Requirement, project["dependencies"])
    for bound in requirement.specifier
    if bound.operator == ">="
]
Path(sys.argv[1]).write_text("\n".join(pins) + "\n")
