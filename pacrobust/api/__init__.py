"""The Python entry points: each turns its arguments into one call of the engine."""
