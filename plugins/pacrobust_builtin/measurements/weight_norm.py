"""The norm of the weights."""

import math

import attrs

from pacrobust import Measurement, Output, Snapshot


@attrs.frozen(kw_only=True)
class WeightNorm(Measurement):
    """The L2 (Frobenius) norm of all parameters, not squared.

    A layer is a module with parameters of its own, batch norm included; its weight and bias count
    together. The layers' squares sum to the total's square. The column `weight_norm` of a run's
    epochs is another number, the mean square ‖w‖²/m.
    """

    outputs = (Output("total", "‖w‖₂"), Output("by_layer", "‖w‖₂ by layer", axis="layer"))

    def measure(self, snapshot: Snapshot) -> dict[str, object]:
        layers: dict[str, float] = {}
        for name, parameter in snapshot.model.named_parameters():
            layer = name.rpartition(".")[0] or name
            # Summed in float32, millions of squares lose digits.
            norm = float(parameter.detach().cpu().double().norm())
            layers[layer] = math.hypot(layers.get(layer, 0), norm)
        return {"total": math.hypot(*layers.values()), "by_layer": layers}
