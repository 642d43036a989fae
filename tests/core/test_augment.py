import pytest
import torch
import torch.nn.functional as F

import pacrobust as pr
from pacrobust.core.augment import Augmenter


def augmented(images, *names, smoothing=0.0):
    count = len(images)
    batch = pr.Batch(images=images, labels=torch.arange(count) % 2, indices=torch.arange(count))
    return Augmenter(names, 2, smoothing)(batch, torch.Generator().manual_seed(0))


def test_each_crop_is_a_window_of_the_reflected_image_and_all_windows_occur():
    image = torch.arange(3 * 6 * 7.0).view(1, 3, 6, 7)
    padded = F.pad(image, (4, 4, 4, 4), mode="reflect")[0]
    windows = [padded[:, y : y + 6, x : x + 7] for y in range(9) for x in range(9)]
    crops = augmented(image.expand(1500, -1, -1, -1), "crop").images
    assert torch.equal(crops.unique(dim=0), torch.stack(windows).unique(dim=0))


def test_about_half_the_images_are_mirrored():
    images = torch.arange(4.0).expand(1000, 1, 4, 4)
    result = augmented(images, "flip").images
    mirrored = (result == images.flip(-1)).flatten(1).all(1)
    assert torch.equal(result[~mirrored], images[~mirrored])
    assert 440 < mirrored.sum() < 560


def test_cutout_blanks_a_square_of_half_the_side_cut_at_the_edges():
    blanked = (augmented(torch.ones(500, 1, 32, 32), "cutout").images == 0).sum((1, 2, 3))
    assert blanked.max() == 16 * 16
    assert blanked.min() >= 8 * 8


def test_cutmix_targets_are_the_shares_of_the_pixels():
    images = (torch.arange(200) % 2).float().view(-1, 1, 1, 1).expand(-1, 1, 8, 8)
    batch = augmented(images, "cutmix")
    assert torch.allclose(batch.targets[:, 1], batch.images.mean((1, 2, 3)))
    assert ((batch.targets[:, 1] > 0) & (batch.targets[:, 1] < 1)).float().mean() > 0.9
    assert torch.equal(batch.adversarial, batch.images)


def test_label_smoothing_matches_torchs_own():
    batch = augmented(torch.ones(4, 1, 2, 2), smoothing=0.2)
    logits = torch.arange(8.0).view(4, 2) ** 2 / 9
    expected = F.cross_entropy(logits, batch.labels, label_smoothing=0.2, reduction="none")
    assert batch.cross_entropy(logits).tolist() == pytest.approx(expected.tolist())
