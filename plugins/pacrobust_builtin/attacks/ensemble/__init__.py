"""The `ensemble` attack."""
