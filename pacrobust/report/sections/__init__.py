"""The report's sections, in their order. A new one is a module here and a line in `SECTIONS`."""

from pacrobust.report.sections import (
    curvature,
    overfitting,
    probabilistic,
    record,
    robustness,
    terms,
)

SECTIONS = (
    robustness.SECTION,
    overfitting.SECTION,
    terms.SECTION,
    probabilistic.SECTION,
    curvature.SECTION,
    record.SECTION,
)
