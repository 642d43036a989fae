"""What randomized smoothing certifies, which is another classifier than the model."""

from pacrobust.report.figures import smoothed
from pacrobust.report.section import Listing, Section
from pacrobust.report.smoothed import smoothed_boards

SECTION = Section(
    title="Randomized smoothing",
    introduction="A smoothed classifier gives the class that the model gives most often under "
    "random noise, or abstains. It is another classifier than the model: its certificates say "
    "nothing of the model itself, hold only with a stated chance, and are no part of verified or "
    "robust accuracy.",
    listings=(
        Listing("smoothing", lambda s: (board.table() for board in smoothed_boards(s)), "headline"),
    ),
    plots=smoothed.plots,
)
