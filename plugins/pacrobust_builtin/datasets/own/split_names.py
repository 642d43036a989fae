"""Which split a name means."""

import re
import unicodedata

SPLITS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
"""The split that each usual word means."""

_WORDS = SPLITS | {
    "trainval": "train",
    "dev": "validation",
    "eval": "evaluation",
    "evaluation": "evaluation",
    "holdout": "evaluation",
}
_FILLER = r"(?:data|images?|imgs?|split)?(?:set)?"


def split_named(name: str) -> str | None:
    """Return the split of a name that says nothing else, such as "Train set" or "test_data"."""
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower())
    found = re.fullmatch(f"({'|'.join(_WORDS)}){_FILLER}", letters)
    return _WORDS[found[1]] if found else None


def split_within(name: str) -> str | None:
    """Return the one split that a name mentions, as "seg_train" and "ILSVRC2012_img_val" do."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    mentioned = set(filter(None, map(split_named, words)))
    return split_named(name) or (mentioned.pop() if len(mentioned) == 1 else None)


def settled(split: str, present: set[str]) -> str:
    """An evaluation split is the test split, unless there is one."""
    if split != "evaluation":
        return split
    return "validation" if "test" in present else "test"
