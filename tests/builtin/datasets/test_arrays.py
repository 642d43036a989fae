import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pacrobust as pr
from tests import dataset_files as files

IMAGES, LABELS = files.examples(6, (3, 5, 7), classes=2)
LAST = IMAGES.transpose(0, 2, 3, 1)


@pytest.fixture
def saved(root, load):
    def saved(arrays, name="a.npz", **options):
        files.save_arrays(root / name, arrays)
        return load("arrays", path=root / name, **options)

    return saved


def keras(images, labels=LABELS):
    return {"x_train": images, "y_train": labels, "x_test": images, "y_test": labels}


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "tables"])
def test_supplied_splits_are_used(name, root, load, assert_same, caplog):
    written = files.write_arrays(root / name, val=3)
    data = load("arrays", path=root / name, mean=[0.1, 0.2, 0.3], std=0.25)
    for key, split in (("train", data.train), ("val", data.validation), ("test", data.test)):
        assert_same(split, written[key])
    assert data.normalization == pr.Normalization((0.1, 0.2, 0.3), 0.25)
    assert caplog.text == ""


@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (IMAGES, IMAGES),
        (LAST, IMAGES),
        (np.asfortranarray(LAST), IMAGES),
        (LAST.astype(">i8"), IMAGES),
        (IMAGES[:, 0], IMAGES[:, :1]),
        (LAST / 255, (IMAGES / 255).astype(np.float32)),
    ],
)
def test_layouts_and_types(stored, expected, name, saved, assert_same):
    assert_same(saved(keras(stored), name).train, (expected, LABELS))


def test_an_ambiguous_layout_is_asked_for(saved, root, load):
    with pytest.raises(pr.InputError, match="layout"):
        saved(keras(IMAGES[..., :3]))
    for layout, shape in (("channels-first", (3, 5, 3)), ("channels-last", (3, 3, 5))):
        assert load("arrays", path=root / "a.npz", layout=layout).train.shape == shape


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (keras(IMAGES.astype(float)), r"float64 values from \d+ to 2\d\d"),
        (keras(IMAGES / 128 - 1), "values from -1"),
        (keras(IMAGES * np.nan), "NaN"),
        (keras(IMAGES.astype(np.uint16) * 256), "uint16 values"),
        (keras(IMAGES.reshape(6, -1)), r"shape \(6, 105\)"),
        (keras(IMAGES, LABELS[:5]), "6 images but 'y_t.*' has 5"),
        (keras(IMAGES, np.ones((6, 14))), "multi-label"),
        (keras(IMAGES, LABELS.astype(object)), "could run code"),
        (keras(IMAGES) | {"x_test": IMAGES[:, 0]}, "differ in shape"),
        (keras(IMAGES) | {"y_test": LABELS.astype(str)}, "both as numbers and as text"),
        (keras(IMAGES) | {"train_images": IMAGES}, "both 'train_images' and 'x_train'"),
        (keras(IMAGES) | {"train_groups": LABELS}, "no groups for test"),
        (keras(IMAGES) | {"train_groups": LABELS, "test_groups": LABELS}, "are in both"),
        ({"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES}, "for each split"),
        ({"arr_0": IMAGES}, "holds arr_0"),
    ],
)
def test_bad_arrays_are_explained(arrays, message, saved):
    with pytest.raises(pr.InputError, match=message):
        saved(arrays)


def test_size_is_not_ignored(saved):
    with pytest.raises(pr.InputError, match="apply to image files"):
        saved(keras(IMAGES), size=4)


def test_unsplit_arrays_keep_groups_together(saved, caplog):
    images, groups = files.examples(30, (1, 5, 5)).images, np.arange(30) // 3
    arrays = {"images": images, "labels": groups % 2, "groups": groups, "age": groups}
    data = saved(arrays | {"classes": ["well", "ill"]})
    assert set(data.train.read_groups()).isdisjoint(data.test.read_groups())
    assert (len(data.train), len(data.test), data.classes) == (24, 6, ("well", "ill"))
    assert "age" in caplog.text


def test_hdf5_groups_and_text_labels(saved):
    text = np.array(["\u00e9t\u00e9", "hiver"] * 3, h5py.string_dtype())
    arrays = {"train/images": LAST, "train/labels": text, "test/images": LAST, "test/labels": text}
    data = saved(arrays, "a.h5")
    assert data.classes == ("hiver", "\u00e9t\u00e9")
    assert data.test.read_labels().tolist() == [1, 0] * 3


def test_hdf5_arrays_in_other_files_are_refused(saved, root):
    files.save_arrays(root / "other.h5", {"images": IMAGES})
    with pytest.raises(pr.InputError, match="stored in other files"):
        saved({"images": h5py.ExternalLink("other.h5", "images"), "labels": LABELS}, "a.h5")


@pytest.mark.parametrize(
    "column",
    [
        LAST.tolist(),
        pa.FixedShapeTensorArray.from_numpy_ndarray(IMAGES),
        [files.encode(image) for image in IMAGES],
    ],
    ids=["lists", "tensors", "files"],
)
def test_one_table_with_a_column_of_splits(column, root, load, assert_same):
    labels = pa.array(["ab"[label] for label in LABELS]).dictionary_encode()
    columns = {"image": column, "label": labels, "split": ["train"] * 4 + ["test"] * 2}
    pq.write_table(pa.table(columns | {"group": [0, 0, 1, 1, 2, 2]}), root / "a.parquet", 4)
    data = load("arrays", path=root / "a.parquet")
    assert_same(data.train, (IMAGES[:4], LABELS[:4]))
    assert_same(data.test, (IMAGES[4:], LABELS[4:]))
    assert data.test.read_groups().tolist() == [2, 2]


def test_a_table_of_mixed_sizes_with_named_classes(root, load):
    encoded = [files.encode(image[:, :, : row + 2]) for row, image in enumerate(IMAGES)]
    files.write_table(root / "a.parquet", encoded, LABELS, ["z", "a"])
    data = load("arrays", path=root / "a.parquet", size=4)
    assert (data.train.shape, data.classes) == ((3, 4, 4), ("z", "a"))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": [0, 1, 0, 1, 0, None]}, "empty cells"),
        ({"label": [[0], [1], [0], [1], [0], [0, 1]]}, "multi-label"),
        ({"image": [{"bytes": None, "path": "a.png"}] * 6}, "images embedded"),
        ({"image": ["a.png"] * 6}, "has shape"),
    ],
)
def test_bad_tables_are_explained(columns, message, root, load):
    table = pa.table({"image": LAST.tolist(), "label": LABELS} | columns)
    pq.write_table(table, root / "a.parquet")
    with pytest.raises(pr.InputError, match=message):
        load("arrays", path=root / "a.parquet")


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.parquet", "a.txt"])
def test_a_file_of_another_kind_is_named(name, root, load):
    (root / name).write_text("<html>Please log in</html>")
    with pytest.raises(pr.InputError, match=name):
        load("arrays", path=root / name)
