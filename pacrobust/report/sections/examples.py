"""Adversarial examples to look at."""

from pacrobust.report.figures import examples
from pacrobust.report.section import Section

SECTION = Section(
    title="Examples",
    introduction="A few test images that the final attacks broke, from as many classes as "
    "possible. They illustrate the threat, and are no random sample.",
    plots=examples.plots,
)
