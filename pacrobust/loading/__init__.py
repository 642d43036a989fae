"""A `Snapshot` of trained weights, from a run's folder, a weights file or a module."""
