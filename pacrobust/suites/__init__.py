"""A whole suite: its plan, the checks before it starts, `--dry-run` and downloads."""
