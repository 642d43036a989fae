"""Random small networks, written in the ways that users write them."""

import random

import torch
import torch.nn.functional as F
from torch import nn

CLASSES = 3


class Lambda(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def convolution(pick, x):
    channels, side = x.shape[1], min(x.shape[2:])
    groups, kernel, dilation = pick([1, channels]), pick([1, 2, 3]), pick([1, 1, 2])
    least = max(0, (dilation * (kernel - 1) + 2 - side) // 2)
    stride, padding = (pick([1, 2]), pick([1, 2])), least + pick([0, 0, 1])
    outputs, bias = groups * pick([1, 2] if groups > 1 else [2, 3]), pick([True, False])
    return nn.Conv2d(channels, outputs, kernel, stride, padding, dilation, groups, bias)


def same_size(pick, x):
    if x.dim() == 2:
        return nn.Linear(x.shape[1], x.shape[1])
    mode = pick(["zeros", "zeros", "replicate"])
    return nn.Conv2d(x.shape[1], x.shape[1], 3, padding=pick([1, "same"]), padding_mode=mode)


def batch_norm(pick, x):
    norm = (nn.BatchNorm2d if x.dim() == 4 else nn.BatchNorm1d)(x.shape[1])
    norm.running_mean.normal_(0, 0.3), norm.running_var.uniform_(0.5, 2)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias, 0, 0.3)
    return norm


def constants(pick, x):
    full, by_channel = torch.randn(x.shape[1:]), torch.randn(x.shape[1], *[1] * (x.dim() - 2))
    forms = [
        lambda x: (x - 0.3) / -0.7,
        lambda x: 0.2 - x * full,
        lambda x: by_channel * x + 0.2 * full,
        lambda x: x.clone().mul_(by_channel).sub_(0.1),
        lambda x: -x,
    ]
    return Lambda(pick(forms))


def skip(pick, x):
    def in_place(x, branch):
        out = branch(x)
        out += x
        return out

    forms = [
        in_place,
        lambda x, branch: x - branch(x),
        lambda x, branch: torch.add(branch(x), x, alpha=-0.5),
        lambda x, branch: torch.cat([x[:, :1], branch(x)], 1),
    ]
    branch = [same_size(pick, x), *pick([[], [batch_norm(pick, x)]])]
    return Lambda(pick(forms), nn.Sequential(*branch, *pick([[], [nn.ReLU(), same_size(pick, x)]])))


def pooling(pick, x):
    return pick(
        [
            nn.AvgPool2d(2, ceil_mode=True),
            nn.AvgPool2d(2, 2, 1, count_include_pad=False),
            nn.AdaptiveAvgPool2d((2, 1)),
            Lambda(lambda x: x.mean(3, keepdim=True)),
        ]
    )


def reshaping(pick, x):
    forms = [
        lambda x: x.transpose(2, 3),
        lambda x: x.reshape(len(x), 1, -1, x.shape[3]),
        lambda x: F.pad(x, (1, 0))[..., ::2, :],
    ]
    return Lambda(pick(forms))


def relu(pick, x):
    forms = [F.relu, lambda x: x.clone().relu_(), lambda x: x.clamp(min=0)]
    return Lambda(pick(forms))


def flatten(pick, x):
    return pick([nn.Flatten(), Lambda(lambda x: x.reshape(x.size(0), -1))])


def linear(pick, x):
    return nn.Linear(x.shape[1], pick([3, 4, 5]), pick([True, True, False]))


def head(pick, x):
    return nn.Linear(x.shape[1], CLASSES)


@torch.no_grad()
def network(seed, shape, most_relus=24):
    """Return a network of images of this shape, the same for one seed."""
    pick = random.Random(seed).choice
    while True:
        plan = pick([[], [constants]])
        for _ in range(pick([0, 1, 1, 2])):
            plan += [convolution, *pick([[], [batch_norm]]), relu]
            plan += pick([[], [pooling], [reshaping], [skip], [skip, relu], [constants]])
        plan += [flatten]
        for _ in range(pick([1, 1, 2])):
            plan += [linear, *pick([[], [batch_norm], [constants]]), relu, *pick([[], [], [skip]])]
        plan += [head, *pick([[], [], [], [batch_norm], [constants]])]
        model, relus = _built(plan, pick, shape)
        if relus <= most_relus:
            return model.requires_grad_(False)


def _built(plan, pick, shape):
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(pick(range(2**31)))
        model, x, relus = nn.Sequential(), torch.zeros(1, *shape), 0
        for make in plan:
            layer = make(pick, x).eval()
            for each in layer.modules():
                if isinstance(each, nn.Linear | nn.Conv2d):
                    each.weight *= 2.5  # so that features neither fade nor explode
            model.append(layer)
            x = layer(x)
            relus += x.numel() * (make is relu or any(type(m) is nn.ReLU for m in layer.modules()))
    return model.eval(), relus
