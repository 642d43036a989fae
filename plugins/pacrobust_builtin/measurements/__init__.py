"""The built-in measurements."""

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_measurements() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [
        Entry(
            "input-gradient-norm",
            f"{__name__}.input_gradient_norm:InputGradientNorm",
            "Mean norm of the loss's gradient with respect to the image",
        ),
        Entry(
            "weight-norm",
            f"{__name__}.weight_norm:WeightNorm",
            "L2 norm of the weights, in total and by layer",
        ),
    ]
