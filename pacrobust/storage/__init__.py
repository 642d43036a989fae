"""A run's folder: its checkpoint, the files that follow from it, and its lock."""
