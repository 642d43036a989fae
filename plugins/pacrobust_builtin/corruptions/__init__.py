"""The built-in corruptions."""

from pacrobust import Entry, hookimpl

_CORRUPTIONS = (
    ("cifar10-c", "cifar_c:Cifar10C", "The published CIFAR-10-C: 15 types at 5 severities"),
    ("cifar100-c", "cifar_c:Cifar100C", "The published CIFAR-100-C: 15 types at 5 severities"),
    ("generated", "generated:Generated", "Noise, blur and digital faults for any images"),
    ("spatial", "spatial:Spatial", "The worst of a grid of rotations and translations"),
)


@hookimpl
def pacrobust_corruptions() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [Entry(name, f"{__name__}.{target}", summary) for name, target, summary in _CORRUPTIONS]
