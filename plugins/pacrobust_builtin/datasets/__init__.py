"""The built-in datasets."""

from pacrobust import Entry, hookimpl


@hookimpl
def pacrobust_datasets() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [
        Entry("digits", f"{__name__}.digits:Digits", "8×8 digits from scikit-learn; no download"),
        Entry("cifar10", f"{__name__}.cifar10:Cifar10", "CIFAR-10: 32×32, 10 classes"),
    ]
