import shutil

import numpy as np
import pytest
import torchvision

import pacrobust as pr
from tests import dataset_files as files


def png(shade, shape=(1, 4, 4)):
    return files.encode(np.full(shape, shade, np.uint8))


def shades(split):
    return split.read_images()[:, 0, 0, 0].tolist()


def test_given_splits_are_read_as_torchvision_reads_them(root, load, assert_same, caplog):
    files.write_folder(root, val=3)
    data = load("folder", path=root)
    for name, split in (("train", data.train), ("val", data.validation), ("test", data.test)):
        theirs = torchvision.datasets.ImageFolder(root / name)
        images = np.stack([image for image, _ in theirs]).transpose(0, 3, 1, 2)
        assert_same(split, (images, theirs.targets))
    assert data.classes == tuple(theirs.classes)
    assert (data.augment, data.normalization) == ((), pr.Normalization(0.5, 0.5))
    assert caplog.text == ""


def test_class_folders_alone_are_split_once_by_class(root, load):
    counts = {"bus": 20, "train": 10}
    images = {f"{name}/{n}.png": png(c + n) for name, c in counts.items() for n in range(c)}
    files.write_files(root / "a", images)
    data = load("folder", path=root / "a")
    assert data.classes == ("bus", "train")
    assert np.bincount(data.test.read_labels()).tolist() == [4, 2]
    assert sorted(shades(data.train) + shades(data.test)) == list(range(10, 40))
    shutil.copytree(root / "a", root / "b")
    assert shades(load("folder", path=root / "b").test) == shades(data.test)
    assert len(load("folder", path=root / "a", test_share=0.5).test) == 15


def test_strays_are_ignored_aloud_and_capital_suffixes_are_read(root, load, caplog):
    files.write_folder(root)
    strays = [".DS_Store", "__MACOSX/train/a.png", "train/class000/._a.png", "train/loose.png"]
    files.write_files(root, dict.fromkeys([*strays, "train/class000/notes.txt"], b"stray"))
    jpeg = files.encode(np.zeros((3, 8, 8), np.uint8), "JPEG")
    files.write_files(root, {"train/class001/nested/photo.JPG": jpeg})
    data = load("folder", path=root)
    assert np.bincount(data.train.read_labels()).tolist() == [4, 5, 4]
    for name in (".DS_Store", "__MACOSX", "._a.png", "loose.png", "notes.txt"):
        assert name in caplog.text


def test_mixed_sizes_need_a_size(root, load):
    files.write_folder(root)
    files.write_files(root, {"test/class000/odd.png": png(9, (1, 5, 7))})
    with pytest.raises(pr.InputError, match=r"odd\.png is 5×7. Set `size`"):
        load("folder", path=root)
    assert load("folder", path=root, size=6).test.shape == (3, 6, 6)
    assert load("folder", path=root, size=[4, 6], channels=1).test.shape == (1, 4, 6)


def test_a_corrupt_file_stops_the_run_unless_it_may_be_skipped(root, load, caplog):
    files.write_folder(root)
    whole = load("folder", path=root).train.fingerprint()
    cut = (root / "train/class000/00000.png").read_bytes()[:100]
    files.write_files(root, {"train/class000/00.png": cut, "train/class001/empty.jpg": b""})
    with pytest.raises(pr.InputError, match=r"(?s)2 of the images.*/00\.png.*empty\.jpg"):
        load("folder", path=root)
    for _ in ("decoded", "cached"):
        caplog.clear()
        assert load("folder", path=root, skip_unreadable=True).train.fingerprint() == whole
        assert "empty.jpg" in caplog.text


def test_a_class_missing_from_the_test_split_shifts_no_label(root, load, caplog):
    files.write_folder(root)
    shutil.rmtree(root / "test" / "class000")
    assert load("folder", path=root).test.read_labels().tolist() == [1, 1, 2, 2]
    assert "no images of 'class000'" in caplog.text


def test_a_class_missing_from_the_training_split_is_refused(root, load):
    files.write_folder(root)
    (root / "test" / "class000").rename(root / "test" / "clas000")
    with pytest.raises(pr.InputError, match="'clas000' have test images but no training"):
        load("folder", path=root)


def test_accents_spelt_two_ways_are_one_class(root, load):
    names = ["train/caf\u00e9/a.png", "train/tea/a.png", "test/cafe\u0301/a.png"]
    files.write_files(root, dict.fromkeys(names, png(0)))
    assert load("folder", path=root).classes == ("caf\u00e9", "tea")


def test_without_a_test_folder_val_is_the_test_split(root, load, caplog):
    files.write_folder(root, test=0, val=6)
    data = load("folder", path=root)
    assert (len(data.train), len(data.test), data.validation) == (12, 6, None)
    assert "validation images are the test split" in caplog.text


def test_a_moved_file_is_not_served_stale(root, load):
    files.write_files(root, {f"{'ab'[n % 2]}/{n}.png": png(n) for n in range(6)})
    load("folder", path=root)
    (root / "a/0.png").rename(root / "b/9.png")
    data = load("folder", path=root)
    labels = [*data.train.read_labels(), *data.test.read_labels()]
    found = dict(zip(shades(data.train) + shades(data.test), labels, strict=True))
    assert found == {0: 1, 1: 1, 2: 0, 3: 1, 4: 0, 5: 1}


def test_a_link_in_a_circle_is_refused(root, load):
    files.write_folder(root)
    (root / "train/class000/up").symlink_to(root / "train")
    with pytest.raises(pr.InputError, match="links to a folder that holds it"):
        load("folder", path=root)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": [0.1, 0.2]}, "have 3 channels"),
        ({"mean": 128}, "at most 1"),
        ({"std": 0}, "above 0"),
        ({"size": [1, 2, 3]}, "a side or"),
        ({"channels": 2}, "1 or 3"),
    ],
)
def test_bad_options(options, message, root, load):
    files.write_folder(root)
    with pytest.raises(pr.InputError, match=message):
        load("folder", path=root, **options)


def test_an_absent_or_empty_folder(root, load):
    with pytest.raises(pr.MissingDataError, match="absent"):
        load("folder", path=root / "absent")
    with pytest.raises(pr.InputError, match="no images in class folders"):
        load("folder", path=root)


@pytest.fixture
def listed(root, load):
    files.write_files(root, {f"my images/{n}.png": png(n) for n in range(30)})

    def listed(*lines, encoding="utf-8", **options):
        text = "\r\n".join(lines).replace("@", "my images/")
        (root / "list.csv").write_bytes(text.encode(encoding))
        return load("folder", path=root / "list.csv", **options)

    return listed


@pytest.mark.parametrize("share", [0.1, 0.2, 0.5, 0.9])
def test_no_patient_is_in_two_splits(share, listed):
    rows = [f"@{n}.png,{'ill' if n % 6 < 2 else 'well'},patient{n // 3}" for n in range(30)]
    data = listed("path,label,group", *rows, test_share=share)
    train, test = ({shade // 3 for shade in shades(s)} for s in (data.train, data.test))
    assert train.isdisjoint(test)
    assert len(data.train) + len(data.test) == 30
    assert data.train.read_groups().tolist() == [f"patient{s // 3}" for s in shades(data.train)]


@pytest.mark.parametrize(
    ("encoding", "separator"), [("utf-8", ","), ("utf-8-sig", ";"), ("utf-16", "\t")]
)
def test_a_csv_file_as_spreadsheets_save_it(encoding, separator, listed, caplog):
    lines = ["Label,Path, Split,age", "10,@0.png,Train,1", "", "2,my images\\1.png,train,1"]
    lines += ["2,@2.png,val,1", "10,@3.png,test,1"]
    data = listed(*(line.replace(",", separator) for line in lines), encoding=encoding)
    assert data.classes == ("2", "10")
    assert (shades(data.train), data.train.read_labels().tolist()) == ([0, 1], [1, 0])
    assert (shades(data.validation), shades(data.test)) == ([2], [3])
    assert "'age'" in caplog.text


def test_a_code_page_is_never_guessed(listed):
    with pytest.raises(pr.InputError, match="saved as UTF-8"):
        listed("path,label", "@0.png,caf\u00e9", encoding="cp1252")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "must name path and label"),
        (["@0.png,a"], "must name path and label"),
        (["path,label"], "lists no images"),
        (["path,label", "@0.png,a", "@1.png,"], "Line 3 .* has no label"),
        (["path,label", "@0.png,a,b"], "Line 2 .* has 3 cells"),
        (["path,label", "@0.png,a", "@0.png,b"], "more than once"),
        (["path,label", "@0.png,a", "@gone.png,b"], r"gone\.png"),
        (["path,label", "@0.png,a", "@1.png,a"], "only one class"),
        (["path,label", "@0.png,a", "@1.png,b"], "cannot be split"),
        (["path,label,split", "@0.png,a,fold"], "splits 'fold'"),
        (["path,label,split", "@0.png,a,eval", "@1.png,b,holdout"], "would be one test split"),
        (["path,label,split,group", "@0.png,a,train,p", "@1.png,a,test,p"], "p are in both"),
    ],
)
def test_a_bad_csv_file_is_explained(lines, message, listed):
    with pytest.raises(pr.InputError, match=message):
        listed(*lines)
