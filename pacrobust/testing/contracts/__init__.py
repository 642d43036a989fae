"""The checks of each kind. A check returns if it passes, and raises the cause if not."""
