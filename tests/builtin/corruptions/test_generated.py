"""Generated corruptions, against SciPy and the moments of their noise."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import pacrobust as pr
from pacrobust.core.distorting import candidates
from pacrobust_builtin.corruptions import effects
from pacrobust_builtin.corruptions.generated import Generated


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("shape", [(1, 8, 8), (1, 28, 28), (3, 32, 32), (4, 20, 45)])
def test_every_type_changes_images_more_at_each_severity(shape):
    coarse = torch.rand(9000 // (shape[1] * shape[2]), shape[0], 5, 5, generator=seeded())
    images = torch.nn.functional.interpolate(coarse, shape[1:], mode="bilinear")
    sizes = [
        float((next(candidates(Generated(), each, images, 0)) - images).norm())
        for each in Generated().distortions(None, None)
    ]
    rises = np.diff(np.reshape(sizes, (12, 5)), prepend=0)
    assert (rises >= 0).all()
    assert (rises == 0).sum() == (shape[1] == 8)  # two widths of block round to the same


def test_a_single_row_of_pixels_will_do():
    images = torch.rand(1, 1, 1, 5, generator=seeded())
    for each in Generated(severities=(5,)).distortions(None, None):
        assert next(candidates(Generated(), each, images, 0)).shape == images.shape


def test_noise_has_its_stated_strength():
    grey = torch.full((40, 1, 32, 32), 0.5)
    assert effects.gaussian_noise(grey, 0.1, seeded()).std() == pytest.approx(0.1, rel=0.02)
    assert effects.shot_noise(grey, 50, seeded()).var() == pytest.approx(0.5 / 50, rel=0.03)
    speckled = effects.impulse_noise(grey, 0.2, seeded())
    for value in (0, 1):
        assert (speckled == value).float().mean() == pytest.approx(0.1, rel=0.05)


def test_gaussian_blur_is_scipys_and_grows_with_the_image():
    images = torch.rand(2, 3, 64, 70, generator=seeded())
    expected = ndimage.gaussian_filter(images, (0, 0, 2, 2), mode="nearest", truncate=3)
    np.testing.assert_allclose(effects.gaussian_blur(images, 1, seeded()), expected, atol=1e-5)


def test_pixelate_takes_the_means_of_blocks():
    images = torch.rand(2, 3, 32, 32, generator=seeded())
    means = images.view(2, 3, 8, 4, 8, 4).mean((3, 5)).numpy()
    expected = np.kron(means, np.ones((4, 4)))
    np.testing.assert_allclose(effects.pixelate(images, 3, seeded()), expected, atol=1e-6)


def test_motion_blur_keeps_a_dots_mass_and_centre():
    dot = torch.zeros(3, 1, 33, 41)
    dot[..., 12, 25] = 1
    for (plane,) in effects.motion_blur(dot, 6, seeded()).numpy():
        assert (plane.sum(), *ndimage.center_of_mass(plane)) == pytest.approx((1, 12, 25), abs=1e-3)
        assert plane.max() < 0.3


@pytest.mark.parametrize(
    "options", [{"types": ["snow"]}, {"types": []}, {"severities": [6]}, {"severities": [1, 1]}]
)
def test_a_bad_choice_is_refused(options):
    with pytest.raises(pr.InputError, match=r"type|severities"):
        pr.registry.create("corruption", "generated", **options)
