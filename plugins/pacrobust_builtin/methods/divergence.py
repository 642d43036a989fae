"""The KL divergence between two predictions."""

from torch import Tensor


def kl_divergence(logits: Tensor, other_logits: Tensor) -> Tensor:
    """Return KL(p‖q) for each example, in log space so that confident logits stay finite."""
    log_p, log_q = logits.log_softmax(1), other_logits.log_softmax(1)
    return (log_p.exp() * (log_p - log_q)).sum(1)
