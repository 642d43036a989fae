import shutil

import pytest

import pacrobust as pr
from tests import dataset_files as files


def test_tiny_imagenet_with_validation_images_moved_into_class_folders(root, load, assert_same):
    written = files.write_tiny_imagenet(root, 4, 4)
    val = root / "tiny-imagenet-200" / "val"
    for image, wnid in zip(sorted(val.glob("images/*")), files.WNIDS, strict=False):
        (val / wnid).mkdir()
        shutil.move(image, val / wnid)
    (val / "val_annotations.txt").unlink()
    data = load("tiny-imagenet")
    assert_same(data.test, written["test"])
    assert data.classes == files.WNIDS


def test_tiny_imagenet_misses_an_annotated_image(root, load):
    files.write_tiny_imagenet(root, 4, 4)
    (root / "tiny-imagenet-200/val/images/val_00002.JPEG").unlink()
    with pytest.raises(pr.InputError, match="lacks val_00002"):
        load("tiny-imagenet")
