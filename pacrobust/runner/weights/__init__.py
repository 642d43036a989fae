"""Trained weights, from a run or from elsewhere, made ready to score and to probe."""
