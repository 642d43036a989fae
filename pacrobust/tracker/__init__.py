"""`pacrobust.Tracker`, which records a run of the user's own training loop."""
