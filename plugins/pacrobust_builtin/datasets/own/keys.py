"""What the names of a file's arrays say that they are."""

import re
from collections.abc import Iterable

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.own.split_names import SPLITS

IMAGES = ("image", "images", "img", "imgs", "x", "data")
LABELS = ("label", "labels", "y", "target", "targets")
GROUPS = ("group", "groups")
CLASSES = ("classes", "class_names")

_ROLES = {
    word: role
    for role, words in (("images", IMAGES), ("labels", LABELS), ("groups", GROUPS))
    for word in words
}


def sort_keys(keys: Iterable[str], source: object) -> dict[str, dict[str, str]]:
    """Return the keys by split and role, as for "x_train", "val_labels" or "test/images"."""
    keys = sorted(keys)
    splits: dict[str, dict[str, str]] = {}
    unused = []
    for key in keys:
        words = re.split(r"[-_/ ]", key.lower())
        named = [SPLITS[word] for word in words if word in SPLITS] or ["train"]
        rest = [word for word in words if word not in SPLITS]
        if len(named) > 1 or len(rest) != 1 or rest[0] not in _ROLES:
            unused += [] if key.lower() in CLASSES else [key]
        elif (other := splits.setdefault(named[0], {}).setdefault(_ROLES[rest[0]], key)) != key:
            raise pr.InputError(f"{source} has both '{other}' and '{key}'. Keep the one to use.")
    if not splits or not all({"images", "labels"} <= roles.keys() for roles in splits.values()):
        raise pr.InputError(
            f"{source} holds {some(keys) or 'nothing'}. It needs images and labels for each split, "
            "named like x_train and y_train, train_images and train_labels, or images and labels."
        )
    if unused:
        log.warning("Ignored arrays in %s: %s.", source, some(unused))
    return splits
