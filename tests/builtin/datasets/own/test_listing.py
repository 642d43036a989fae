"""Folder layouts, most of them those of public datasets."""

import pytest

import pacrobust as pr
from pacrobust_builtin.datasets.own.listing import list_folders


def listed(root, *folders):
    """Put an image in each folder, and return what each is taken for."""
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / "image.png").touch()
    items = list_folders(root)
    return {
        item.path.parent.relative_to(root).as_posix(): (item.split, item.label) for item in items
    }


@pytest.mark.parametrize(
    "patterns",
    [
        {"training_set/{}": "train", "test_set/{}": "test"},
        {"Train Data/{}": "train", "TestSet/{}": "test", "dev/{}": "validation"},
        {"seg_train/seg_train/{}": "train", "seg_test/seg_test/{}": "test"},
        {"train/{}": "train", "dev/{}": "validation", "evaluation/{}": "test"},
        {"train_set/{}": "train", "eval/{}": "validation", "test/{}": "test"},
        {"train/{}": "train", "val/{}": "validation", "test_corrupted/{}": None},
        {"train/{}": "train", "test/{}": "test", "holdout/{}": None},
        {"train/{}": "train", "test_corrupted/{}": None},
        {"ILSVRC2012_img_train/{}": "train", "ILSVRC2012_img_val/{}": "validation"},
        {"archive/chest_xray/train/{}": "train", "archive/chest_xray/test/{}": "test"},
        {"{}/train": "train", "{}/test": "test"},
        {"2750/{}": "train"},
        {"val/{}": "validation"},
        {"TRAIN/{}": "train", "TEST/{}": "test", "TEST_SIMPLE/{}": None},
        {"train/{}": "train", "val/{}": "validation", "test": None},
        {"train/{}": "train", "test/unknown": None},
        {"train/{}": "train", "test_a/{}": None, "test_b/{}": None},
    ],
)
def test_each_layout_gives_the_classes_and_their_splits(root, patterns, caplog):
    wanted = {p.format(c): (split, c) for p, split in patterns.items() for c in ("cat", "dog")}
    assert listed(root, *wanted) == {folder: it for folder, it in wanted.items() if it[0]}
    assert ("gnored" in caplog.text) == (None in patterns.values())


@pytest.mark.parametrize(
    "folders",
    [
        ["bullet train", "test tube", "cat"],
        ["freight_train", "passenger_train"],
        ["train_station/platform", "beach/sandy"],
        ["vehicles/train", "animals/cat"],
        ["negative_test/patient1", "positive_test/patient2"],
    ],
)
def test_classes_that_mention_a_split_stay_classes(root, folders, caplog):
    assert listed(root, *folders) == {each: ("train", each.split("/")[0]) for each in folders}
    assert caplog.text == ""


def test_a_test_split_of_one_class_is_no_wrapper(root):
    assert listed(root, "train/a", "train/b", "test/a/patient")["test/a/patient"] == ("test", "a")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train", "test1"], "no images in class folders"),
        (["set/train/a", "set/test/a", "samples"], "set `path` to it"),
        (["train_rgb/a", "train_masks/a", "test/a"], "two folders for one split"),
    ],
)
def test_what_could_be_misread_is_refused(root, folders, message):
    with pytest.raises(pr.InputError, match=message):
        listed(root, *folders)


def test_splits_under_unknown_names_are_not_taken_for_classes_in_silence(root, caplog):
    listed(root, "entrenamiento/cat", "entrenamiento/dog", "prueba/cat", "prueba/dog")
    assert "subfolders cat, dog. If those are the classes" in caplog.text
