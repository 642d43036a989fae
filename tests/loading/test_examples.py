import numpy as np
import pytest
import torch
from torch.utils import data as torch_data
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import transforms

import pacrobust as pr
from pacrobust.loading.examples import read_examples

BYTES = torch.randint(256, (10, 3, 6, 6), generator=torch.Generator().manual_seed(0)).byte()
IMAGES, LABELS = BYTES / 255, torch.arange(10) % 4
DATASET = TensorDataset(IMAGES, LABELS)


class Transformed(torch_data.Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return self.transform(IMAGES[index]), int(LABELS[index])


class Streamed(torch_data.IterableDataset):
    def __iter__(self):
        return zip(IMAGES, LABELS, strict=True)


class Normalizing(DataLoader):
    def __iter__(self):
        return ((2 * images - 1, labels) for images, labels in super().__iter__())


@pytest.mark.parametrize(
    "data",
    [
        (IMAGES, LABELS),
        [BYTES.numpy(), LABELS.tolist()],
        (IMAGES.double().requires_grad_(), LABELS.float()),
        (IMAGES, LABELS[:, None]),
        (IMAGES, torch.eye(4)[LABELS]),
        DATASET,
        list(zip(IMAGES, LABELS, strict=True)),
        Streamed(),
        DataLoader(Streamed(), 3),
        DataLoader(DATASET, 3, shuffle=True),
        DataLoader(DATASET, 5, drop_last=True),
        DataLoader(DATASET, None),
        DataLoader(DATASET, batch_sampler=[[9, 8, 7], [0, 1, 2, 3, 4, 5, 6]]),
        pr.Split(BYTES.numpy(), LABELS.numpy()),
    ],
)
def test_every_form_gives_the_same_examples_in_the_datasets_order(data):
    split = read_examples(data).split
    np.testing.assert_array_equal(split.read_images(), BYTES)
    np.testing.assert_array_equal(split.read_labels(), LABELS)


def test_pixels_between_the_byte_levels_are_kept():
    images = IMAGES * 0.999
    np.testing.assert_array_equal(read_examples((images, LABELS)).split.read_images(), images)


def test_a_samplers_subset_is_kept():
    loader = DataLoader(DATASET, 2, sampler=torch_data.SubsetRandomSampler([7, 2, 5]))
    np.testing.assert_array_equal(read_examples(loader).split.read_images(), BYTES[[2, 5, 7]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((IMAGES * 255, LABELS), "from 0 to 255.*Divide them by 255"),
        ((IMAGES * 4 - 2, LABELS), "from -2 to 2.*normalised"),
        ((BYTES.long(), LABELS), "int64"),
        ((IMAGES / 255, LABELS), "once too often"),
        ((IMAGES * torch.nan, LABELS), "NaN"),
        ((IMAGES[:0], LABELS[:0]), "no images"),
        ((IMAGES, LABELS[:9]), r"not \(9,\)"),
        ((IMAGES, LABELS - 1), "one is -1"),
        ((IMAGES, list("abcdefghij")), "'a'"),
        ((IMAGES, torch.full((10, 4), 0.25)), "0.25.*soft"),
        ((IMAGES, torch.eye(14)[:10] + torch.eye(14)[1:11]), "multi-label.*sums to 2"),
        ((IMAGES, torch.zeros(10, 14)), "multi-label.*sums to 0"),
        (IMAGES, "is a Tensor"),
        (TensorDataset(IMAGES), "list of 1"),
        ([{"image": IMAGES[0], "label": 0}], "dict of 2"),
        (Transformed(transforms.ToPILImage()), "ToTensor"),
        (DataLoader(DATASET, 4, drop_last=True), "drops 2 of its 10"),
        (
            DataLoader(DATASET, 2, sampler=torch_data.RandomSampler(DATASET, replacement=True)),
            "repeats or skips",
        ),
        (
            DataLoader(DATASET, 2, sampler=torch_data.DistributedSampler(DATASET, 2, 0)),
            "one process's share",
        ),
        (Normalizing(DATASET, 5), "from -1 to 1"),
        # This one stays within [0, 1], so the range does not show it.
        (Subset(Transformed(transforms.Compose([transforms.Normalize(0, 2)])), [0]), "normalises"),
    ],
)
def test_a_mistake_is_refused_with_what_was_found(data, message):
    with pytest.raises(pr.InputError, match=message):
        read_examples(data)


def test_a_training_loader_is_read_whole_and_its_generator_is_not_used():
    generator = torch.Generator().manual_seed(1)
    before = generator.get_state()
    loader = DataLoader(DATASET, 4, shuffle=True, drop_last=True, generator=generator)
    assert len(read_examples(loader, training=True).split) == 10
    assert torch.equal(generator.get_state(), before)


def test_augmented_test_images_are_warned_of():
    with pytest.warns(pr.RobustnessWarning, match="transform is random"):
        read_examples(Transformed(transforms.RandomHorizontalFlip()))
