import numpy as np
import pytest
from PIL import Image

import pacrobust as pr

UNIT = np.array([[0, 0.2], [0.6, 1]])


@pytest.fixture
def pixels(root, load):
    def pixels(image, **options):
        np.savez(root / "d.npz", x_test=np.stack([image] * 2), y_test=[0, 1])
        return load("arrays", path=root / "d.npz", **options).test.read_images()[0, 0]

    return pixels


@pytest.mark.parametrize(
    ("image", "stated"),
    [
        ((UNIT * 4095).round().astype(np.uint16), 4095),
        (UNIT * 255, [0, 255]),
        (UNIT * 2 - 1, [-1, 1]),
        ((UNIT * 1400 - 1000).round().astype(np.int16), [-1000, 400]),
        ((UNIT * 15).round().astype(np.uint8), 15),
        (UNIT * (1 + 3e-7) - 1e-7, None),
    ],
)
def test_a_stated_range_and_rounding_errors_give_the_unit_range(pixels, image, stated):
    found = pixels(image, pixel_range=stated)
    np.testing.assert_allclose(found, UNIT, atol=1e-6)
    assert (found.min(), found.max()) == (0, 1)


@pytest.mark.parametrize(("image", "stated"), [(UNIT * 1.01, None), (UNIT * 5000, 4095)])
def test_values_beyond_the_range_are_never_clipped(pixels, image, stated):
    with pytest.raises(pr.InputError, match="pixel_range"):
        pixels(image, pixel_range=stated)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint16, 4095), (np.uint8, 15)])
def test_image_files_take_a_range_and_are_not_served_from_the_cache_of_another(
    root, load, dtype, white
):
    for name in "ab":
        (root / "test" / name).mkdir(parents=True)
        Image.fromarray((UNIT * white).round().astype(dtype)).save(root / "test" / name / "0.png")
    load("folder", path=root)
    found = load("folder", path=root, pixel_range=white).test.read_images()[0, 0]
    np.testing.assert_allclose(found, UNIT, atol=1e-6)
