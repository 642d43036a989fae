"""Hand-written backward passes, whose second derivatives torch takes on trust."""

from torch import Tensor
from torch.autograd.function import BackwardCFunction


def custom_functions(loss: Tensor) -> list[str]:
    """Name each custom autograd Function behind a loss. torch silently omits what one hides."""
    waiting, seen = [loss.grad_fn], set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions]
    custom = (type(node).__name__ for node in seen if isinstance(node, BackwardCFunction))
    return sorted({name.removesuffix("Backward") for name in custom})
