import numpy as np
import pytest

import pacrobust as pr
from tests import dataset_files as files


@pytest.fixture
def outputs(root, load):
    """Give each folder an image, and return the labels in the order of the folders."""

    def outputs(*folders, **options):
        images = [files.encode(np.full((1, 2, 2), n, np.uint8)) for n in range(len(folders))]
        files.write_files(
            root / "d", {f"{f}/a.png": i for f, i in zip(folders, images, strict=True)}
        )
        test = load("folder", path=root / "d", **options).test
        return test.read_labels()[test.read_images()[:, 0, 0, 0].argsort()].tolist()

    return outputs


def test_imagenets_classes_go_by_any_of_their_names(outputs):
    folders = ["n01443537", "Golden_Retriever", "n02012849_crane", "999"]
    assert outputs(*folders, classes="imagenet") == [1, 207, 134, 999]


def test_a_count_orders_numbered_folders_by_number(outputs):
    assert outputs("2", "10", "00007", classes=12) == [2, 10, 7]


def test_a_file_names_one_output_on_each_line(root, outputs):
    (root / "names.txt").write_bytes(b"\xef\xbb\xbfship\r\ncat\r\nbird\r\n")
    assert outputs("bird", "ship", classes=str(root / "names.txt")) == [2, 0]


def test_without_the_option_folders_still_sort_as_text(outputs):
    assert outputs("2", "10", test_share=1) == [1, 0]


@pytest.mark.parametrize(
    ("folder", "classes", "message"),
    [
        ("crane", "imagenet", r"may be n02012849 \(output 134\), n03126707"),
        ("12", 12, "count from 0"),
        ("cow", ["cat", "dog"], "has the classes 'cow'"),
    ],
)
def test_a_class_without_one_output_is_refused(outputs, folder, classes, message):
    with pytest.raises(pr.InputError, match=message):
        outputs(folder, classes=classes)
