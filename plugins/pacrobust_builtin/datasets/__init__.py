"""The built-in datasets."""

from pacrobust import Entry, hookimpl

_DATASETS = (
    ("digits", "digits:Digits", "8×8 digits from scikit-learn; no download"),
    ("cifar10", "cifar10:Cifar10", "CIFAR-10: 32×32, 10 classes"),
    ("cifar100", "cifar100:Cifar100", "CIFAR-100: 32×32, 100 classes"),
    ("svhn", "svhn:Svhn", "Street View House Numbers: 32×32, 10 classes"),
    ("tiny-imagenet", "tiny_imagenet:TinyImagenet", "Tiny ImageNet: 64×64, 200 classes"),
    ("mnist", "mnist:Mnist", "MNIST: 28×28 grey digits"),
    ("fashion-mnist", "fashion_mnist:FashionMnist", "Fashion-MNIST: 28×28 grey, 10 classes"),
    ("folder", "folder:Folder", "Your image files, in class folders or listed in a CSV file"),
    ("arrays", "arrays:Arrays", "Your images in an .npz, HDF5 or Parquet file"),
)


@hookimpl
def pacrobust_datasets() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [Entry(name, f"{__name__}.{target}", summary) for name, target, summary in _DATASETS]
