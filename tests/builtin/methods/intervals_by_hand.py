"""The certified methods' losses, layer by layer on lower and upper bounds, from the papers."""

import torch
import torch.nn.functional as F
from torch import nn

from tests.small import network_of


def relu_network(batch_norm=True, seed=0):
    """Return a float64 network of about 90 parameters for 1×4×4 images and 3 classes."""

    def build():
        first, second = nn.BatchNorm2d(2), nn.BatchNorm1d(4)
        for norm in (first, second):
            for values in (norm.weight, norm.bias, norm.running_mean):
                nn.init.normal_(values)  # some scales are negative
        layers = [nn.Conv2d(1, 2, 3), first, nn.ReLU(), nn.Flatten(), nn.Linear(8, 4), second]
        layers = [each for each in layers if batch_norm or each not in (first, second)]
        return nn.Sequential(*layers, nn.ReLU(), nn.Linear(4, 3))

    return network_of(build, seed).double()


def bounded_loss(module, clean, labels, lower, upper, shrink=1.0):
    """Return the loss of the box, and the bounds before each ReLU. A flat box gives plain CE."""
    inner = []
    for layer in module[:-1]:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            apply = F.conv2d if isinstance(layer, nn.Conv2d) else F.linear
            plus, minus = layer.weight.clamp(min=0), layer.weight.clamp(max=0)
            lower, upper = (
                apply(lower, plus, layer.bias) + apply(upper, minus),
                apply(upper, plus, layer.bias) + apply(lower, minus),
            )
            clean = layer(clean)
        elif isinstance(layer, nn.ReLU):
            inner.append((lower, upper))
            upper = upper * (1 - (1 - shrink) * ((lower < 0) & (upper > 0)).double())
            lower, upper, clean = lower.relu(), upper.relu(), clean.relu()
        elif isinstance(layer, nn.Flatten):
            lower, upper, clean = map(layer, (lower, upper, clean))
        else:
            *ends, clean = (_normalized(layer, x, clean) for x in (lower, upper, clean))
            lower, upper = torch.minimum(*ends), torch.maximum(*ends)
    losses, last = [], module[-1]
    for label, low, high in zip(labels, lower, upper, strict=True):
        rows = last.weight - last.weight[label]
        leads = rows.clamp(min=0) @ high + rows.clamp(max=0) @ low + last.bias - last.bias[label]
        losses.append(leads.exp().sum().log())
    return torch.stack(losses), inner


def _normalized(layer, values, clean):
    channels = clean.transpose(0, 1).flatten(1)
    mean, variance = layer.running_mean, layer.running_var
    if layer.training:
        mean, variance = channels.mean(1), channels.var(1, correction=0)
    scaled = (values.movedim(1, -1) - mean) / (variance + layer.eps).sqrt()
    return (scaled * layer.weight + layer.bias).movedim(-1, 1)


def penalties(first_width, inner):
    """Shi et al.'s two terms, at their tolerance of 0.5."""
    total = 0
    for lower, upper in inner:
        total += (0.5 - first_width / (upper - lower).mean()).relu()
        centres = (lower + upper) / 2
        on, off = centres[lower > 0], centres[upper < 0]
        if len(on) and len(off):
            spreads = [(each - centres.mean()).square().sum() for each in (on, off)]
            for ratio in (on.sum() / -off.sum(), spreads[0] / spreads[1]):
                total += (0.5 - min(ratio, 1 / ratio)).relu()
    return total / (0.5 * len(inner))


def ball(images, radius):
    return (images - radius).clamp(0, 1), (images + radius).clamp(0, 1)


def assert_same_loss(network, ours, theirs):
    """Compare two losses, and their gradients."""
    torch.testing.assert_close(ours, theirs)
    weights = list(network.parameters())
    torch.testing.assert_close(*(torch.autograd.grad(x.mean(), weights) for x in (ours, theirs)))
