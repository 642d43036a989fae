"""The checks that every component must pass, built in or not.

`pacrobust plugin check` runs them from the command line. In a plugin's tests, write
`check(pacrobust.registry.create("method", "mine")).require()`.
"""

from pacrobust.testing.checking import check
from pacrobust.testing.verdicts import Report, Verdict

__all__ = ["Report", "Verdict", "check"]
