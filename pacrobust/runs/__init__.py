"""One run as a list of stages, and what makes two runs the same."""
