"""The loop, the optimiser, the schedule and weight averaging, with no branch for any method."""
