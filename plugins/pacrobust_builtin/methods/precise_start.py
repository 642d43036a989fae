"""A model whose first passes are float32, for an attack that starts close to the image."""

from torch import Tensor, nn

import pacrobust as pr


class PreciseStart(nn.Module):
    """Runs its first passes in float32, and the rest at the model's own precision.

    A start of 0.001 is as small as bfloat16's rounding, which would make the first step noise.
    """

    def __init__(self, model: nn.Module, context: pr.Context, passes: int) -> None:
        super().__init__()
        self.model, self.training = model, model.training
        self._context, self._passes = context, passes

    def forward(self, images: Tensor) -> Tensor:
        self._passes -= 1
        if self._passes < 0:
            return self.model(images)  # type: ignore[no-any-return]
        with self._context.float32(self.model):
            return self.model(images)  # type: ignore[no-any-return]
