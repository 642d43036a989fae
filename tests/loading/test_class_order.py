import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.core.splits import make_splits
from pacrobust.loading.class_order import check_class_order
from tests.small import network_of


def said(classes, answers, each):
    """The model answers `answers[label]` for every image."""
    labels = np.repeat(np.arange(len(classes)), each)
    images = np.eye(len(classes), dtype=np.float32)[np.resize(answers, len(labels))]
    split = pr.Split(images[:, None, None], np.resize(np.arange(len(classes)), len(labels)))
    data = pr.Data(train=split, test=split, classes=tuple(classes))
    splits = make_splits(data, train_size=None, test_size=None, validation=0)
    return " ".join(check_class_order(network_of(nn.Flatten), splits))


@pytest.mark.parametrize("pattern", ["{}", "class_{}"])
def test_numbered_classes_are_warned_of_only_if_the_model_counts_otherwise(pattern):
    numbers = sorted(range(12), key=str)
    classes = [pattern.format(number) for number in numbers]
    assert "2 of 12 images are right. In the order of their numbers 12" in said(classes, numbers, 1)
    assert said(classes, range(12), 1) == ""


def test_any_other_order_is_found_from_the_answers():
    found = said("abcd", [0, 1, 3, 2], 20)
    assert "100% of a sample would be right, not 50%, if c is output 3, d is output 2" in found


def test_a_model_that_guesses_has_no_better_order():
    answers = torch.randint(10, (200,), generator=torch.Generator().manual_seed(0)).numpy()
    assert said("abcdefghij", answers, 20) == ""
