"""Image files with their classes and splits, as a tree of folders gives them."""

from collections import defaultdict
from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, reading, some
from pacrobust_builtin.datasets.own.split_names import SPLITS, settled, split_named, split_within
from pacrobust_builtin.datasets.own.walking import Walk, image_folders, normalized

_ARRANGE = (
    "Arrange them as <class>/<image> there, or list them in a CSV file with the columns path and "
    "label."
)


@attrs.frozen
class Item:
    """One image file."""

    path: Path
    label: str
    split: str = "train"
    group: str | None = None


def list_folders(top: Path) -> list[Item]:
    """List `<split>/<class>/**`, `<class>/<split>/**` or `<class>/**`, and say what was ignored."""
    walk = Walk()
    with reading(top):
        items = _listed(top, walk)
    walk.report(top)
    return items


def _listed(folder: Path, walk: Walk) -> list[Item]:
    folders = image_folders(folder)
    if _are_splits(folders):
        splits = _by_split(_candidates(folders))
        walk.keep(folder, list(splits.values()))
        for split, path in splits.items():
            if not _is_plain(path):
                log.info("%s is read as the %s split.", path, split)
        return _splits_of_classes(splits, walk)
    if len(folders) == 1 and image_folders(folders[0]):  # a wrapper, as archives unpack
        return _listed(walk.keep(folder, folders)[0], walk)
    inner = {each: image_folders(each) for each in walk.keep(folder, folders)}
    if any(len(_splits_among(each)) > 1 for each in inner.values()):
        return _classes_of_splits(inner, walk)
    _warn_of_shared_subfolders(folder, inner)
    return _classes(folder, folders, "train", walk)


def _are_splits(folders: list[Path]) -> bool:
    """Tell splits from classes. "train" is also a vehicle, and "test tube" is no split."""
    named = [path for path in folders if split_within(path.name)]
    nested = [path for path in named if image_folders(path)]
    plain = list(filter(_is_plain, named))
    if any(path in nested or SPLITS[path.name.lower()] != "train" for path in plain):
        return True
    if named == folders:
        return len(_splits_among(named)) > 1 or len(named) == len(nested) == 1
    return len(_splits_among(nested)) > 1


def _candidates(folders: list[Path]) -> list[Path]:
    """Beside `train` and `val`, a `test_corrupted` is no split, and stored runs rely on that."""
    plain = list(filter(_is_plain, folders))
    if "train" not in (found := _splits_among(plain)):
        return folders
    kept = plain if len(found) > 1 else [path for path in folders if split_named(path.name)]
    if others := [path.name for path in folders if path not in kept and split_within(path.name)]:
        log.warning("To use %s as a split, name it train, val or test.", some(others))
    return kept


def _is_plain(folder: Path) -> bool:
    return folder.name.lower() in SPLITS


def _splits_among(folders: list[Path]) -> set[str]:
    return set(filter(None, (split_within(path.name) for path in folders)))


def _by_split(folders: list[Path]) -> dict[str, Path]:
    """Give each split its most plainly named folder: `test` comes before `test_simple`."""
    present, rivals = _splits_among(folders), defaultdict(list)
    for path in folders:
        if split := split_within(path.name):
            rivals[settled(split, present)].append(path)
    chosen = {}
    for split, paths in rivals.items():
        plain = list(filter(_is_plain, paths))
        best = plain or [path for path in paths if split_named(path.name)] or paths
        if len(best) == 1:
            chosen[split] = best[0]
        elif plain or split == "train" or "train" not in rivals:
            raise pr.InputError(
                f"{best[0].parent} has two folders for one split among "
                f"{some(path.name for path in best)}. Keep one of each."
            )
    return chosen


def _splits_of_classes(splits: dict[str, Path], walk: Walk) -> list[Item]:
    items: list[Item] = []
    for split in sorted(splits, key=lambda name: name != "train"):
        folder, known = splits[split], {item.label for item in items}
        folders = image_folders(folder)
        while len(folders) == 1 and normalized(folders[0].name) not in known:
            if not known and not image_folders(folders[0]):
                break
            # A wrapper, or the `unknown` in which unlabelled images are kept for ImageFolder.
            folder = walk.keep(folder, folders)[0]
            folders = image_folders(folder)
        if folders or not items:
            items += _classes(folder, walk.keep(folder, folders) if folders else [], split, walk)
        else:
            log.warning(
                "The images in %s are in no folder of a known class, so they are ignored. %s",
                *(folder, _ARRANGE),
            )
    return items


def _classes_of_splits(inner: dict[Path, list[Path]], walk: Walk) -> list[Item]:
    if lacking := [each for each, folders in inner.items() if not _splits_among(folders)]:
        having = next(each for each, folders in inner.items() if len(_splits_among(folders)) > 1)
        raise pr.InputError(
            f"{having} holds folders of splits, and {lacking[0]} does not. If the first is the "
            "dataset, set `path` to it. If both are classes, arrange them alike."
        )
    items = []
    for each, folders in inner.items():
        splits = _by_split(folders)
        walk.keep(each, list(splits.values()))
        for split, folder in splits.items():
            items += [Item(path, normalized(each.name), split) for path in walk.images(folder)]
    trees = {each: image_folders(_by_split(f).get("train", each)) for each, f in inner.items()}
    _warn_of_shared_subfolders(next(iter(inner)).parent, trees)
    return items


def _classes(folder: Path, folders: list[Path], split: str, walk: Walk) -> list[Item]:
    if not folders:
        raise pr.InputError(f"{folder} has no images in class folders. {_ARRANGE}")
    return [
        Item(path, normalized(each.name), split) for each in folders for path in walk.images(each)
    ]


def _warn_of_shared_subfolders(folder: Path, inner: dict[Path, list[Path]]) -> None:
    """Splits under names that we do not know look like this, and so do images beside masks."""
    names = [{path.name for path in folders} for folders in inner.values()]
    if len(names) > 1 and len(shared := set.intersection(*names)) > 1:
        log.warning(
            "The classes of %s are %s, and each takes in all of its subfolders %s. If those are "
            "the classes, name the outer folders train, val and test. If some are not to be "
            "classified, move them away.",
            *(folder, some(each.name for each in inner), some(sorted(shared))),
        )
