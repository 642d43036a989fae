"""The built-in models."""

from pacrobust import Entry, hookimpl

_MODELS = (
    ("mlp", "mlp:Mlp", "Fully connected ReLU network"),
    ("preact-resnet", "preact_resnet:PreActResNet", "Pre-activation ResNet of any size"),
    ("preact-resnet18", "preact_resnet18:PreActResNet18", "PreActResNet-18, 11M parameters"),
)


@hookimpl
def pacrobust_models() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [Entry(name, f"{__name__}.{path}", summary) for name, path, summary in _MODELS]
