"""The parts of `Tracker`."""
