"""What a suite must do."""

import os
from pathlib import Path

from pacrobust.config.suite import load_suite
from pacrobust.testing.case import Case, Checks


def _loads(case: Case[str | os.PathLike[str]]) -> None:
    load_suite(
        case.subject if isinstance(case.subject, str) else Path(case.subject), data=case.data
    )


CHECKS: Checks[str | os.PathLike[str]] = {"loads": _loads}
