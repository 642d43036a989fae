"""What the built-in suites' probe settings save, and what they cost in accuracy."""
