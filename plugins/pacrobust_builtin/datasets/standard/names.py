"""What a folder's name says that it holds."""

import re

LOOKALIKE = "lookalike"
"""Other datasets whose files or class names are those of a built-in one."""

_PATTERNS = {
    "fashion-mnist": r"fashion|(?<![a-z])f[-_ ]?mnist",
    LOOKALIKE: r"cinic|kuzushiji|(?<![a-z])([ekq]|not|med)[-_ ]?mnist",
    "mnist": r"mnist",
    "cifar100": r"cifar[-_ ]?100",
    "cifar10": r"cifar[-_ ]?10(?!\d)",
    "svhn": r"svhn",
    "tiny-imagenet": r"tiny[-_ ]?image[-_ ]?net",
}


def named_for(name: str) -> str | None:
    """Return the dataset that the name of a file or folder mentions."""
    return next((key for key, text in _PATTERNS.items() if re.search(text, name, re.I)), None)
