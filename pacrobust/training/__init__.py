"""The training loop, optimiser, learning rate schedule and EMA, the same for every method."""
