"""The built-in suites: every TOML file in this folder."""

import tomllib
from pathlib import Path

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_suites() -> list[Entry]:
    """Offer each file under its own name, with its description."""
    return [
        Entry(path.stem, path, tomllib.loads(path.read_text(encoding="utf-8"))["description"])
        for path in sorted(Path(__file__).parent.glob("*.toml"))
    ]
