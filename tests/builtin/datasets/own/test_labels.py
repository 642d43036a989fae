import numpy as np
import pytest

import pacrobust as pr
from pacrobust_builtin.datasets.own.labels import encode_labels, to_labels

PLAIN = np.array([2, 0, 1, 2])


@pytest.mark.parametrize(
    ("values", "classes", "renumbered"),
    [
        (PLAIN, "012", False),
        (PLAIN.astype(np.uint8)[:, None], "012", False),
        (PLAIN.astype(np.float32), "012", False),
        (np.eye(3)[PLAIN], "012", False),
        (np.eye(3, dtype=bool)[PLAIN], "012", False),
        (np.array(list("cabc")), "abc", False),
        (np.array([b"c", b"a", b"b", b"c"]), "abc", False),
        (PLAIN + 1, "123", True),
        (PLAIN * 5, ["0", "5", "10"], True),
    ],
)
def test_every_spelling_gives_the_same_classes(values, classes, renumbered, caplog):
    (labels,), names = encode_labels([to_labels(values, "y")], None, "the file")
    assert labels.tolist() == PLAIN.tolist()
    assert names == tuple(classes)
    assert ("renumbered" in caplog.text) == renumbered


@pytest.mark.parametrize("ones", [[], [3, 9]])
def test_multi_label_rows_are_refused(ones):
    values = np.eye(14, dtype=np.uint8)
    values[5] = np.isin(np.arange(14), ones)
    with pytest.raises(pr.InputError, match="multi-label: rows 5 "):
        to_labels(values, "y")


@pytest.mark.parametrize(
    "values", [[0, -1], [0, 0.5], [0, np.nan], [0, np.inf], ["a", " "], [[0.3, 0.7]], [[[0]]], 1]
)
def test_what_is_no_class_is_refused(values):
    with pytest.raises(pr.InputError, match=r"^y "):
        to_labels(np.array(values), "y")


def test_a_split_that_lacks_a_class_keeps_the_others_numbers():
    (_, test), _ = encode_labels([np.array(list("abc")), np.array(list("ca"))], None, "the file")
    assert test.tolist() == [2, 0]


def test_given_names_fix_the_order():
    assert encode_labels([np.array(["a", "b"])], ["b", "a"], "it")[0][0].tolist() == [1, 0]
    with pytest.raises(pr.InputError, match="labels 2 are not among them"):
        encode_labels([np.array([1, 2])], ["b", "a"], "it")


def test_padded_and_quoted_texts_in_arrays_are_one_class():
    values = np.array(["cat ", "'cat'", "b'dog'", "dog"])
    assert to_labels(values, "y").tolist() == ["cat", "cat", "dog", "dog"]


def test_a_missing_value_in_an_array_of_texts_is_no_class_unless_stated():
    values = np.array(["cat", "dog", np.nan])
    with pytest.raises(pr.InputError, match=r"'nan' stands for a missing value \(1 of 3"):
        to_labels(values, "y")
    assert to_labels(values, "y", ["cat", "dog", "nan"])[2] == "nan"
