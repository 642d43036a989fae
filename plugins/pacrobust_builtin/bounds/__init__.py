"""Bounds on a network's logits over a ball, for verifiers and for certified training."""
