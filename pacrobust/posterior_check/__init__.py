"""The posterior check: real SGD on a copy of a network, against what the theory predicts."""
