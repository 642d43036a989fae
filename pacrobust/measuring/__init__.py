"""What is measured on a `Snapshot`, when, and how it enters a run's results."""
