"""pacrobust's speed against its rivals: `python -m benchmarks.speed --help`."""
