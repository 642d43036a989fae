import numpy as np
import pytest

import pacrobust as pr
from tests import dataset_files as files


@pytest.fixture
def listing(root, load):
    def listing(labels, above="", **options):
        shades = range(len(labels))
        images = {f"{n}.png": files.encode(np.full((1, 2, 2), n, np.uint8)) for n in shades}
        files.write_files(root, images)
        rows = "".join(f"{n}.png;{label};Test set\n" for n, label in enumerate(labels))
        (root / "list.csv").write_text(f"{above}path;label;split\n{rows}")
        return load("folder", path=root / "list.csv", **options)

    return listing


@pytest.mark.parametrize("above", ["", "sep=;\n", "Scans, all of 2020;;\n;;\n"])
def test_numbers_in_any_spelling_sort_as_numbers(listing, above):
    data = listing(["10.0", ' "2"', "2.", "10"], above)
    assert (data.classes, data.test.read_labels().tolist()) == (("2", "10"), [1, 0, 0, 1])


def test_a_comma_is_decimal_only_if_every_label_has_it(listing):
    assert listing(["10,0", "2,0"]).classes == ("2", "10")
    assert listing(["0", "1", "1,0"]).classes == ("0", "1", "1,0")


def test_lines_keep_their_numbers_below_a_title(listing):
    with pytest.raises(pr.InputError, match=r"Line 5 of .* has no label"):
        listing(["a", ""], "A title\n\n")


def test_north_america_is_a_class_only_if_stated(listing):
    with pytest.raises(pr.InputError, match="'NA' stands for a missing value"):
        listing(["EU", "NA"])
    assert listing(["EU", "NA"], classes=["NA", "EU"]).test.read_labels().tolist() == [1, 0]
