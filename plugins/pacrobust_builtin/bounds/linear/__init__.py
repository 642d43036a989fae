"""Linear bounds, passed back from a neuron or a margin to the pixels (CROWN; Zhang et al., 2018).

`margins.margins` bounds the differences of logits, and `relaxation.boxes` every node's output.
"""
