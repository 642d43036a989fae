"""pacrobust."""
