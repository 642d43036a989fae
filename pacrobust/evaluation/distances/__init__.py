"""Each image's smallest adversarial distance."""

from pacrobust.evaluation.distances.curve import find_curve

__all__ = ["find_curve"]
