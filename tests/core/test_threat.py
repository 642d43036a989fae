import numpy as np
import pytest
import torch
from scipy import optimize, stats

import pacrobust as pr

LINF = pr.Threat(norm="linf", radius=0.1)
L2 = pr.Threat(norm="l2", radius=0.25)
L1 = pr.Threat(norm="l1", radius=1.5)


def pixels(*rows):
    return torch.tensor(rows).view(len(rows), 1, 1, -1)


def seeded():
    return torch.Generator().manual_seed(0)


def test_size_is_each_examples_norm():
    shifts = pixels([0.3, -0.4], [0.0, 0.0])
    assert LINF.size(shifts).tolist() == pytest.approx([0.4, 0])
    assert L2.size(shifts).tolist() == pytest.approx([0.5, 0])


def test_linf_projection_clips_to_the_ball_and_the_pixel_range():
    points = LINF.project(pixels([0.9, 0.45, -1.0, 2.0]), pixels([0.5, 0.5, 0.05, 0.95]))
    torch.testing.assert_close(points, pixels([0.6, 0.45, 0.0, 1.0]))


def test_l2_projection_scales_only_what_is_outside():
    images = pixels([0.5, 0.5], [0.5, 0.5], [0.5, 0.5], [0.9, 0.5])
    points = L2.project(pixels([0.8, 0.1], [0.6, 0.4], [0.5, 0.5], [1.2, 0.1]), images)
    torch.testing.assert_close(points, pixels([0.65, 0.3], [0.6, 0.4], [0.5, 0.5], [1.0, 0.3]))


@pytest.mark.parametrize("norm", ["linf", "l2", "l1"])
def test_radius_zero_leaves_only_the_image(norm):
    threat, images = pr.Threat(norm=norm, radius=0), pixels([0.2, 0.7], [0.0, 1.0])
    assert torch.equal(threat.project(pixels([0.9, 0.1], [0.0, 1.0]), images), images)
    assert torch.equal(threat.sample(images, seeded()), images)


@pytest.mark.parametrize("scale", [1e-35, 1.0, 1e35])
def test_a_direction_does_not_depend_on_the_gradients_scale(scale):
    gradient = scale * pixels([3.0, -4.0, 0.0])
    torch.testing.assert_close(LINF.direction(gradient), pixels([1.0, -1.0, 0.0]))
    torch.testing.assert_close(L2.direction(gradient), pixels([0.6, -0.8, 0.0]))


@pytest.mark.parametrize("threat", [LINF, L2, L1])
def test_zero_nan_and_infinite_gradients_give_finite_directions(threat):
    gradient = pixels([0.0, 0.0], [torch.nan, torch.nan], [-torch.inf, 0.0])
    assert torch.equal(threat.direction(gradient), pixels([0.0, 0.0], [0.0, 0.0], [-1.0, 0.0]))


def test_l2_samples_fill_the_balls_volume_evenly():
    images = torch.full((4000, 3, 1, 1), 0.5)
    shifts = (L2.sample(images, seeded()) - images).flatten(1) / L2.radius
    lengths = shifts.norm(dim=1)
    assert stats.kstest(lengths**3, "uniform").pvalue > 0.01
    # Archimedes: a coordinate of a uniform point on the sphere is uniform.
    assert stats.kstest(shifts[:, 0] / lengths, stats.uniform(-1, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize("threat", [LINF, L2, L1])
def test_samples_stay_in_the_pixel_range_whatever_the_memory_layout(threat):
    images = torch.rand(8, 3, 4, 4, generator=seeded()).round()
    points = threat.sample(images, seeded())
    assert (points.min(), points.max()) == (0, 1)
    other = images.contiguous(memory_format=torch.channels_last)
    assert torch.equal(threat.sample(other, seeded()), points)


@pytest.mark.parametrize("spread", [0.05, 0.5, 5.0])
def test_l1_projection_is_the_nearest_point_of_ball_and_pixel_range(spread):
    generator = seeded()
    images = (1.4 * torch.rand(4, 1, 1, 12, generator=generator) - 0.2).clamp(0, 1)
    points = images + spread * torch.randn(images.shape, generator=generator)
    for image, point, found in zip(images, points, L1.project(points, images), strict=True):
        x, shift = image.flatten().double().numpy(), (point - image).flatten().double().numpy()
        nearest = optimize.minimize(  # over the rises and the falls of the pixels
            lambda parts, shift=shift: ((parts[:12] - parts[12:] - shift) ** 2).sum() / 2,
            np.zeros(24),
            bounds=optimize.Bounds(0, np.concatenate([1 - x, x])),
            constraints=optimize.LinearConstraint(np.ones(24), ub=L1.radius),
            method="SLSQP",
            tol=1e-12,
        ).x
        np.testing.assert_allclose(found.flatten(), x + nearest[:12] - nearest[12:], atol=1e-4)


@pytest.mark.parametrize("spread", [0.1, 1e3, 1e30])
def test_l1_projection_spends_the_whole_radius_however_far_the_points(spread):
    images = torch.rand(8, 3, 32, 32, generator=seeded()).round()
    points = images + spread * torch.randn(images.shape, generator=seeded()).round()
    sizes = L1.size(L1.project(points, images) - images)
    torch.testing.assert_close(sizes, torch.full([8], L1.radius), rtol=1e-4, atol=0)


def test_an_l1_step_goes_to_the_steepest_pixels_that_can_move():
    gradient, points = torch.arange(60.0).view(1, 1, 1, -1), torch.full((1, 1, 1, 60), 0.5)
    gradient[..., 57:59] *= -1
    points[..., 57:] = torch.tensor([1.0, 0.0, 1.0])
    assert L1.direction(gradient).sign().flatten().tolist() == [0] * 48 + [1] * 9 + [-1, -1, 1]
    assert L1.direction(gradient, points).sign().flatten().tolist() == [0] * 46 + [1] * 11 + [
        -1,
        0,
        0,
    ]
    assert L1.size(L1.direction(torch.ones_like(points), points)).tolist() == pytest.approx([1])


def test_l1_samples_fill_the_balls_volume_evenly():
    threat, images = pr.Threat(norm="l1", radius=0.5), torch.full((4000, 3, 1, 1), 0.5)
    shifts = (threat.sample(images, seeded()) - images).flatten(1) / threat.radius
    cube = np.random.default_rng(0).uniform(-1, 1, (24000, 3))
    accepted = cube[np.abs(cube).sum(1) <= 1]
    assert stats.kstest(shifts.abs().sum(1) ** 3, "uniform").pvalue > 0.01
    assert stats.ks_2samp(shifts[:, 0], accepted[:, 0]).pvalue > 0.01
