"""A graph computes what the module computes, or the module is refused by an operation's name."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pacrobust as pr
from pacrobust_builtin.bounds.graph import checked_graph, trace
from pacrobust_builtin.bounds.intervals import Box, propagate
from pacrobust_builtin.bounds.nodes import Affine, Convolution, Scale

IMAGES = torch.rand(5, 2, 4, 4, generator=torch.Generator().manual_seed(0))
CONSTANT = torch.tensor([0.5, -2.0]).view(1, 2, 1, 1)


class Own(nn.Module):
    """`middle` sits between a convolution and a head of three classes."""

    def __init__(self, middle, end=lambda logits: logits):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.middle, self.end = nn.Conv2d(2, 2, 3, padding=1), middle, end
        self.head = nn.LazyLinear(3)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d) and layer.track_running_stats:
                layer.running_mean.normal_(), layer.running_var.uniform_(0.5, 2)
                nn.init.normal_(layer.weight), nn.init.normal_(layer.bias)
        self.eval()(IMAGES)

    def forward(self, images):
        return self.end(self.head(self.middle(self.first(images)).flatten(1)))


def in_place(x):
    out = x.clone().relu_()
    out += x
    out *= -2
    out -= 1
    out /= 3
    return out


def accumulated(x):
    total = torch.ones(x.shape)
    total += x
    return total.add_(x.relu(), alpha=-3)


def through_a_view(x):
    flat = x.view(len(x), -1)
    x.relu_()
    return flat


def assigned(x):
    x[:, 0] = 0
    return x


def through_data(x):
    x.data.clamp_(max=6)
    return x


def in_half_precision(x):
    with torch.autocast("cpu", torch.bfloat16):
        return (x @ torch.eye(4)).float()


def unused_extras(x):
    x.softmax(1), x.chunk(2, 1), x.max()
    return x


COVERED = {
    "in place": in_place,
    "a constant that is added to": accumulated,
    "results that go unused": unused_extras,
    "constants": lambda x: 1 - (CONSTANT - x) / CONSTANT * 3 + (-x).mul(CONSTANT).sub(x, alpha=2),
    "a branch that broadcasts": lambda x: x - x.mean((2, 3), keepdim=True),
    "a constant that broadcasts": lambda x: x[:, :1] * CONSTANT,
    "constants like features": lambda x: (
        (x - CONSTANT.to(x)) * x.new_tensor(2.0) + CONSTANT.type_as(x).expand_as(x)
    ),
    "selections": lambda x: (
        x.index_select(1, torch.tensor([1, 0])).narrow(2, 1, 2).select(3, 0).data
    ),
    "clamp": lambda x: x.clamp(min=0) + F.relu(x, inplace=False) + torch.clamp_min(x, 0),
    "sizes": lambda x: x.view(x.size(0), x.shape[1], -1).sum(-1).unsqueeze(1).squeeze(1),
    "axes": lambda x: x.permute(0, 2, 3, 1).transpose(1, -1).contiguous().float(),
    "slices": lambda x: F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 1, 1))[..., 0][:, [2, 0, 1]],
    "joining": lambda x: torch.cat([x.relu(), torch.ones_like(x), x], dim=1),
    "tiling": lambda x: x[:, :1].expand(-1, 2, -1, -1) + x[:, 1:].repeat(1, 2, 1, 1),
    "matmul": lambda x: x @ torch.arange(12.0).view(4, 3).sin(),
    "resizing": lambda x: F.interpolate(x, size=7, mode="bilinear"),
    "pooling": nn.Sequential(
        nn.AvgPool2d(3, 1, 1, count_include_pad=False), nn.AdaptiveAvgPool2d(3)
    ),
    "batch norm": nn.Sequential(nn.BatchNorm2d(2), nn.ReLU(inplace=True), nn.BatchNorm2d(2)),
    "along one axis": nn.Sequential(nn.Flatten(2), nn.Conv1d(2, 4, 3, 2), nn.BatchNorm1d(4)),
    "a linear layer of rows": nn.Sequential(nn.Flatten(2), nn.Linear(16, 2), nn.BatchNorm1d(2)),
    "grouped": nn.Conv2d(2, 4, 2, stride=2, padding=1, dilation=2, groups=2, bias=False),
    "uneven padding": nn.Conv2d(2, 2, (2, 3), padding="same"),
    "reflected padding": nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"),
    "dropout": nn.Sequential(nn.Dropout(), nn.Dropout2d(), nn.Identity()),
    "a parametrised weight": nn.utils.parametrizations.weight_norm(nn.Conv2d(2, 2, 1)),
}
REFUSED = {
    "`max_pool2d`": nn.MaxPool2d(2),
    "`gelu`": nn.GELU(),
    "`leaky_relu`": nn.LeakyReLU(),
    "`group_norm`": nn.GroupNorm(1, 2),
    "`conv_transpose2d`": nn.ConvTranspose2d(2, 2, 2),
    "`chunk`": lambda x: x.chunk(2, 1)[0].relu(),
    "`mul` of two tensors": lambda x: x * x,
    "div` by a tensor": lambda x: torch.div(CONSTANT, x),
    "`clamp` other than": lambda x: x.clamp(0, 1),
    "`pad` with a value": lambda x: F.pad(x, (1, 1), value=1.0),
    "`interpolate` in the mode bicubic": lambda x: F.interpolate(x, size=5, mode="bicubic"),
    "`mean` across the images": lambda x: x - x.mean(0),
    "`transpose` across the images": lambda x: x.transpose(0, 1).transpose(0, 1),
    "`matmul` in torch.bfloat16": in_half_precision,
    "`nonzero`, whose": lambda x: x.tanh() if len((x > 9).nonzero()) else x,
    "`getitem`, whose": lambda x: x.tanh() if x[x > 9].numel() else x,
    "changed in place": through_data,
    "`inference_mode`": lambda x: torch.inference_mode()(torch.neg)(x).clone(),
    "`half`": lambda x: x.half().float(),
    "`to` with the type torch.int64": lambda x: x.to(torch.int64).to(torch.float32),
    "`bool`, which takes a value": lambda x: x if x.sum() > 0 else -x,
    "`numpy`, which takes a value": lambda x: x + torch.from_numpy(x.detach().numpy()),
    "`randn_like`": lambda x: x + torch.randn_like(x),
    "random numbers": lambda x: x + torch.randn(x.shape[1:]),
    "a batch's own statistics": nn.BatchNorm2d(2, track_running_stats=False),
    "`dropout` in training mode": lambda x: F.dropout(x),
    "in place through a view": through_a_view,
    "assignment to part": assigned,
    "`log_softmax` before its end": lambda x: x.flatten(1).log_softmax(1),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", COVERED)
def test_each_covered_operation_has_its_value_its_box_and_its_transpose(name):
    model = Own(COVERED[name])
    graph = checked_graph(model, IMAGES)
    torch.testing.assert_close(graph(IMAGES), model(IMAGES))
    boxes = dict(propagate(graph, Box.around(IMAGES[:1], 0.1)))
    for node in (each for each in graph.nodes if isinstance(each, Affine)):
        centres, radii = ([getattr(boxes[x], k) for x in node.inputs] for k in ("centre", "radius"))
        jacobians = torch.autograd.functional.jacobian(node, tuple(centres), vectorize=True)
        matrices = [each.reshape(node.shape.numel(), -1) for each in jacobians]
        expected = sum(m.abs() @ r.flatten() for m, r in zip(matrices, radii, strict=True))
        torch.testing.assert_close(boxes[node].radius.flatten(), expected)
        rows = node.transpose(torch.eye(node.shape.numel()).view(-1, *node.shape))
        torch.testing.assert_close([each.flatten(1) for each in rows], matrices)
        at_zero = node(*map(torch.zeros_like, centres))
        offset = 0 if node.offset is None else node.offset
        torch.testing.assert_close(at_zero, torch.zeros_like(at_zero) + offset)


@pytest.mark.parametrize("name", REFUSED)
def test_any_other_operation_is_refused_by_name(name):
    with pytest.raises(pr.InputError, match=name):
        checked_graph(Own(REFUSED[name]), IMAGES)


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
def test_compiled_code_is_never_taken_for_a_constant():
    with pytest.raises(pr.InputError, match="TorchScript"):
        checked_graph(Own(torch.jit.script(nn.Tanh())), IMAGES)
    excess = torch.jit.trace(lambda x: (x - 9).relu(), IMAGES)  # 0 on the recorded images
    with pytest.raises(pr.InputError, match="`sub` in TorchScript"):
        checked_graph(Own(lambda x: x - excess(x)), IMAGES)


def test_a_final_log_softmax_is_dropped_and_a_softmax_refused():
    model = Own(nn.ReLU(), lambda logits: F.log_softmax(logits, dim=1))
    torch.testing.assert_close(checked_graph(model, IMAGES)(IMAGES).log_softmax(1), model(IMAGES))
    with pytest.raises(pr.InputError, match="`softmax`"):
        checked_graph(Own(nn.ReLU(), lambda logits: logits.softmax(1)), IMAGES)


def test_a_forward_hook_is_part_of_the_graph():
    model = Own(nn.ReLU())
    model.first.register_forward_hook(lambda layer, inputs, output: 1 - 2 * output)
    torch.testing.assert_close(checked_graph(model, IMAGES)(IMAGES), model(IMAGES))


def test_batch_norm_is_folded_unless_another_branch_reads_its_input():
    alone = checked_graph(Own(nn.BatchNorm2d(2)), IMAGES).nodes
    assert isinstance(alone[1], Convolution)
    assert not any(isinstance(node, Scale) for node in alone)
    model = Own(lambda x: x + 2 * x)
    torch.testing.assert_close(checked_graph(model, IMAGES)(IMAGES), model(IMAGES))


def test_in_training_mode_values_and_gradients_follow_the_recorded_batch_s_statistics():
    model = Own(nn.Sequential(nn.BatchNorm2d(2), nn.ReLU())).train()
    graph, logits = trace(model, IMAGES)
    assert model.middle[0].num_batches_tracked == 1
    torch.testing.assert_close(graph(IMAGES[:2]), logits[:2])
    ours, theirs = (
        torch.autograd.grad(each.square().sum(), list(model.parameters()), retain_graph=True)
        for each in (graph(IMAGES), logits)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_recording_keeps_the_images_and_the_gradient_mode():
    model, images = nn.Sequential(nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(32, 3)), IMAGES - 1
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not trace(model, images)[1].requires_grad
    assert torch.equal(images, IMAGES - 1)
