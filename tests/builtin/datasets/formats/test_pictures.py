import io

import numpy as np
import pytest
from PIL import Image

import pacrobust as pr
from pacrobust_builtin.datasets.formats.pictures import Decoder, Picture
from tests import dataset_files as files

RAMP = np.array([[0, 32768, 65535]], np.uint16)


def picture(image, kind="PNG", **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, kind, **options)
    return Picture("it", file.getvalue())


def decode(*pictures, channels=None, size=None):
    return np.stack(list(map(Decoder.fitting(pictures, channels, size), pictures)))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_span_zero_to_one(kind):
    pixels = decode(picture(RAMP.astype(np.int32) if kind == "PPM" else RAMP, kind))
    assert pixels.dtype == np.float32
    assert pixels.ravel() == pytest.approx([0, 32768 / 65535, 1])


def test_mixed_depths_and_colours_share_one_scale():
    pixels = decode(picture(RAMP), picture(Image.new("RGB", (3, 1), (255, 51, 0))))
    assert pixels[0, :, 0, 2].tolist() == [1, 1, 1]
    assert pixels[1, :, 0, 0] == pytest.approx([1, 0.2, 0])


def test_scaling_sixteen_bits_stays_in_range():
    pixels = decode(picture(np.tile(np.uint16([0, 0, 65535, 65535]), (4, 1))), size=(9, 9))
    assert (pixels.min(), pixels.max()) == (0, 1)


def palette(**info):
    image = Image.new("P", (1, 1), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return picture(image, **info)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (picture(Image.new("L", (1, 1), 7)), [7]),
        (picture(Image.new("1", (1, 1), 1)), [255]),
        (picture(Image.new("LA", (1, 1), (0, 0))), [255]),
        (picture(Image.new("RGBA", (1, 1), (1, 2, 3, 255))), [1, 2, 3]),
        (picture(Image.new("RGBA", (1, 1), (0, 0, 0, 51))), [204, 204, 204]),
        (picture(Image.new("CMYK", (1, 1), (255, 0, 0, 0)), "TIFF"), [0, 255, 255]),
        (palette(), [10, 20, 30]),
        (palette(transparency=1), [255, 255, 255]),
    ],
)
def test_each_mode_gives_what_a_viewer_shows(image, expected):
    assert decode(image).ravel().tolist() == expected


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_exif_rotation_is_applied_once(kind):
    stored = np.kron(np.uint8([[0, 100, 200]]), np.ones((8, 8), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown a quarter turn clockwise
    pixels = decode(picture(stored, kind, exif=exif))
    np.testing.assert_allclose(pixels[0, 0], np.rot90(stored, -1), atol=1)


def test_size_crops_the_middle_instead_of_squeezing():
    wide = np.zeros((8, 40), np.uint8)
    wide[:, 10:30] = 200
    assert decode(picture(wide), size=(4, 6)).tolist() == np.full((1, 1, 4, 6), 200).tolist()


def test_further_frames_are_not_dropped():
    frames = [Image.new("L", (2, 2), shade) for shade in (0, 255)]
    with pytest.raises(pr.InputError, match="several frames"):
        decode(picture(frames[0], "TIFF", save_all=True, append_images=frames[1:]))


def test_floats_outside_the_range_are_refused():
    with pytest.raises(pr.InputError, match="from 0 to 255"):
        decode(picture(np.float32([[0, 255]]), "TIFF"))


def test_several_threads_keep_the_order_and_each_failure_in_its_place(monkeypatch):
    monkeypatch.setattr("pacrobust_builtin.datasets.formats.pictures._cores", lambda: 3)
    contents = [files.encode(np.full((1, 2, 2), shade, np.uint8)) for shade in range(60)]
    contents[31] = b"no image"
    found = [each for _, each in Decoder(channels=1).each(Picture("it", c) for c in contents)]
    assert isinstance(found.pop(31), pr.InputError)
    assert [int(each.max()) for each in found] == [*range(31), *range(32, 60)]
