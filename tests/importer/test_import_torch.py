"""Modules written by hand in PyTorch, exported with TorchScript, imported, and compared."""

import numpy as np
import pytest
import safetensors.numpy
import torch
import torch.nn.functional as F
from torch import nn

import convspec
from tests.importer.support import assert_matches, export, layer_lines, noise, randomised
from tests.support import errors_of, relative_error

IMAGE = (4, 10, 12)


class Wrapped(nn.Module):
    """A convolution, then a function of its result and of some modules."""

    def __init__(self, function, *modules):
        super().__init__()
        self.first, self.function, self.rest = nn.Conv2d(4, 8, 1), function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(2 * self.first(x), *self.rest)


def imported(module, shape, folder, dynamic=False, opset=17):
    x = noise(2, *shape)
    axes = {0: "n"} | {axis: f"size{axis}" for axis in range(2, x.ndim) if dynamic}
    options = {"input_names": ["x"], "dynamic_axes": {"x": axes}, "opset_version": opset}
    model = export(randomised(module, x), (x,), folder / "net.onnx", **options)
    written = [shape[0], *(f"{name}={size}" for name, size in zip("HW", shape[1:], strict=False))]
    return convspec.import_onnx(model, folder / "net.yaml", input=written if dynamic else None)


def shuffle(x):
    n, c, h, w = x.shape
    return x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)


def over_channels(x, layer):
    return layer(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def plain_layer_norm(x):
    centred = x - x.mean(1, keepdim=True)
    return centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6)


def excite(x, squeeze, grow):
    gate = grow(squeeze(x.mean((2, 3))).relu()).sigmoid()
    return x * gate.view(x.size(0), -1, 1, 1).expand_as(x)


def split_attention(x):
    n, _, h, w = x.shape
    branches = x.view(n, 2, 4, h, w)
    return (branches * branches.mean((3, 4), keepdim=True).softmax(1)).sum(1)


def self_attention(x):
    tokens = x.flatten(2)
    return (tokens @ (tokens.transpose(1, 2) @ tokens / 32).softmax(-1)).view(x.shape)


def decoded(x):
    """Offsets from each cell's centre, on two levels, in the input's pixels."""
    levels, anchors, strides = [x[:, :2], F.max_pool2d(x[:, 2:4], 2)], [], []
    for level, stride in zip(levels, (1, 2), strict=True):
        rows, columns = torch.meshgrid(*map(torch.arange, level.shape[2:]), indexing="ij")
        anchors.append(torch.stack([columns, rows]).flatten(1) + 0.5)
        strides.append(torch.full_like(anchors[-1][:1], stride))
    offsets = torch.cat([level.flatten(2) for level in levels], 2)
    return (offsets + torch.cat(anchors, 1)) * torch.cat(strides, 1)


def swapped_halves(x):
    left, right = x.chunk(2, 1)
    return torch.cat([right, left], 1)


# Each case: what follows the first convolution, and the lines that it must become.
CASES = {
    "silu": ([F.silu], ["silu"]),
    "gelu": ([F.gelu], ["gelu"]),
    "mish": ([F.mish], ["mish"]),
    "relu6": ([F.relu6], ["relu6"]),
    "elu": ([F.elu], ["elu"]),
    "hard_swish": ([F.hardswish], ["hard_swish"]),
    "hard_swish by hand": ([lambda x: x * F.relu6(x + 3) / 6], ["hard_swish"]),
    "hard_sigmoid": ([F.hardsigmoid], ["hard_sigmoid"]),
    "sigmoid by hand": ([lambda x: 1 / (1 + torch.exp(-x))], ["sigmoid"]),
    "leaky_relu by hand": ([lambda x: torch.max(x, 0.1 * x)], ["leaky_relu: 0.1"]),
    "prelu": ([lambda x, f: f(x), nn.PReLU(8)], ["prelu"]),
    "l2_norm": ([F.normalize], ["l2_norm"]),
    "softmax": ([lambda x: x.softmax(1)], ["softmax"]),
    "shuffle": ([shuffle], ["channel_shuffle: 2"]),
    "pixel_shuffle": ([lambda x: F.pixel_shuffle(x, 2)], ["pixel_shuffle: 2"]),
    "group_norm": ([lambda x, f: f(x), nn.GroupNorm(2, 8)], ["group_norm: 2"]),
    "instance_norm": ([lambda x, f: f(x), nn.InstanceNorm2d(8)], ["instance_norm"]),
    "layer_norm": ([over_channels, nn.LayerNorm(8, 1e-3)], ["layer_norm: {eps: 0.001}"]),
    "layer_norm by hand": ([plain_layer_norm], ["layer_norm: {eps: 1e-06}"]),
    "linear at each position": (
        [over_channels, nn.Linear(8, 5)],
        ["conv: {channels: 5, kernel: 1}"],
    ),
    "mean": ([lambda x: x.mean((2, 3))], ["global_avg_pool", "flatten"]),
    "max": ([lambda x: x.amax((2, 3), keepdim=True)], ["global_max_pool"]),
    "ceil_mode": (
        [lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)],
        ["avg_pool: {kernel: 3, stride: 2, padding: 1, ceil_mode: true}"],
    ),
    "uncounted padding": (
        [lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)],
        ["avg_pool: {kernel: 3, stride: 1, padding: 1, count_include_pad: false}"],
    ),
    "zeros before a max pool": (
        [lambda x: F.max_pool2d(F.pad(x - 3, (1, 1, 1, 1)), 3)],
        ["pad: 1", "max_pool: 3"],
    ),
    "reflect": (
        [lambda x, f: f(x), nn.Conv2d(8, 2, (3, 5), padding=(1, 2), padding_mode="reflect")],
        ["conv: {channels: 2, kernel: [3, 5], padding: [1, 2], padding_mode: reflect}"],
    ),
    "circular": (
        [lambda x, f: f(x), nn.Conv2d(8, 2, 3, padding=1, padding_mode="circular")],
        ["conv: {channels: 2, kernel: 3, padding: 1, padding_mode: circular}"],
    ),
    "transposed": (
        [lambda x, f: f(x), nn.Sequential(nn.ConvTranspose2d(8, 6, 3, 2, 1, 1, 2), nn.Tanh())],
        [
            "conv_transpose: {channels: 6, kernel: 3, stride: 2, padding: 1, groups: 2, "
            "output_padding: 1, activation: tanh}"
        ],
    ),
    "nearest": ([lambda x: F.interpolate(x, scale_factor=(2, 3))], ["upsample: [2, 3]"]),
    "bilinear": (
        [lambda x: F.interpolate(x, size=(7, 30), mode="bilinear", align_corners=True)],
        ["upsample: {size: [7, 30], mode: linear, align_corners: true}"],
    ),
    "squeeze-excite": (
        [excite, nn.Linear(8, 2), nn.Linear(2, 8)],
        ["reshape: [8, 1, 1]", "mul: affine"],
    ),
    "split": ([swapped_halves], ["slice: {from: affine, channels: [4, 8]}", "concat: slice"]),
    "hard tanh": ([F.hardtanh], ["clamp: [-1, 1]"]),
    "tanh gelu": ([lambda x: F.gelu(x, approximate="tanh")], ["gelu_tanh"]),
    "broadcast sum": (
        [lambda x: x + x.mean((2, 3), keepdim=True)],
        ["add: {broadcast: true, of: affine}"],
    ),
    "softplus": ([F.softplus], ["softplus"]),
    "bicubic": (
        [lambda x: F.interpolate(x, scale_factor=2, mode="bicubic")],
        ["upsample: {scale: 2, mode: cubic}"],
    ),
    "pooling one axis": ([lambda x: x.mean(3, keepdim=True)], ["reduce: {op: mean, over: [2]}"]),
    "a stack and its sum": ([lambda x: torch.stack([x, x.tanh()]).sum(0)], ["tanh", "add: affine"]),
    "split attention": ([split_attention], ["add: slice"]),
    "layer_norm of an image": ([lambda x: F.layer_norm(x[:, :, :3, :4], (3, 4))], []),
    "generalised mean": ([lambda x: x.clamp(min=1e-6).pow(3).mean((2, 3)).pow(1 / 3)], []),
    "more channels": ([lambda x: F.pad(x, (0, 0, 0, 0, 3, 11))], []),
}


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("case", CASES)
def test_a_pattern_becomes_its_layers(case, dynamic, tmp_path):
    arguments, expected = CASES[case]
    module = Wrapped(*arguments)
    result = imported(module, IMAGE, tmp_path, dynamic)
    lines = layer_lines(result.files[0], names=False)
    assert lines[len(lines) - len(expected) :] == expected
    assert bool(result.verification.sizes) == dynamic
    assert_matches(result.files[0], module, (4, 19, 9) if dynamic else IMAGE)


@pytest.mark.parametrize("opset", [9, 11, 13, 20])
def test_old_and_new_opsets_give_one_spec(opset, tmp_path):
    def head(x, norm, linear):
        x = F.interpolate(F.pad(F.gelu(over_channels(x, norm)), (0, 1, 2, 0)), scale_factor=2)
        return linear(F.relu6(x[:, 2:5]).reshape(x.size(0), -1)).softmax(1)

    module = Wrapped(head, nn.LayerNorm(8), nn.Linear(3 * 24 * 26, 3))
    spec = imported(module, IMAGE, tmp_path, opset=opset).files[0]
    assert layer_lines(spec, names=False)[2:] == [
        "layer_norm",
        "gelu",
        "pad: [[2, 0], [0, 1]]",
        "upsample: 2",
        "slice: [2, 5]",
        "relu6",
        "flatten",
        "linear: {features: 3, activation: softmax}",
    ]
    assert_matches(spec, module, IMAGE)


@pytest.mark.parametrize(
    ("function", "last_line"),
    [
        (lambda x: F.pixel_unshuffle(x, 2), "pixel_unshuffle: 2"),
        (lambda x: x[:, :, 2:-2, 1:-1], "crop: [6, 10]"),
        (lambda x: x[:, :, 3:, :-2], "slice: {channels: [0, 10], axis: 2}"),
        (lambda x: x.flatten(1)[:, 5:50], "slice: [5, 50]"),
        (lambda x: x.sum((2, 3)), "flatten"),
        (lambda x: x.mean(3).mean(2), "flatten"),
        (lambda x: x.view(-1, 2, 4, 120), "reshape: [2, 4, 120]"),
        (lambda x: x.permute(0, 3, 1, 2), "permute: [2, 0, 1]"),
        (lambda x: x.flatten(2).transpose(1, 2), "reshape: [120, 8]"),
        (lambda x: x.view(-1, 8, 5, 2, 4, 3).permute(0, 2, 4, 1, 3, 5).flatten(1), "flatten"),
        (lambda x: x[:, [2, 1, 0]], "concat: [slice, slice_2, previous]"),
        (lambda x: x[:, :1].repeat(1, 3, 1, 1), "concat: [previous, previous, previous]"),
        (lambda x: torch.cat([x, x.relu()], 2), "concat: {axis: 1, of: [affine, previous]}"),
        (lambda x: x + torch.arange(120.0).view(10, 12) / 60, "add: {broadcast: true, of: affine}"),
    ],
)
def test_moving_values_at_a_fixed_size(function, last_line, tmp_path):
    module = Wrapped(function)
    spec = imported(module, IMAGE, tmp_path).files[0]
    assert layer_lines(spec, names=False)[-1] == last_line
    assert_matches(spec, module, IMAGE)


@pytest.mark.parametrize(
    ("function", "last_line"),
    [
        (lambda x: x[:, :, 3:], "slice: {channels: [3, null], axis: 1}"),
        (lambda x: x[..., ::2], "max_pool: {kernel: 1, stride: [1, 2]}"),
        (self_attention, "reshape: {like: affine}"),
        (decoded, "mul: add"),
    ],
)
def test_moving_values_on_dynamic_axes(function, last_line, tmp_path):
    module = Wrapped(function)
    spec = imported(module, (4, 5, 6), tmp_path, dynamic=True).files[0]
    assert layer_lines(spec, names=False)[-1] == last_line
    assert_matches(spec, module, (4, 9, 4))


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.squeeze, self.grow = nn.Conv2d(8, width, 1), nn.Conv2d(width, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)

    def forward(self, x):
        return x + self.grow(self.squeeze(self.norm(x)).relu())


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.fc = nn.Conv2d(3, 8, 3, 2, bias=False), nn.Linear(8, 5)
        self.body = nn.Sequential(Residual(2), Residual(4), Residual(4))

    def forward(self, x):
        mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        return self.fc(self.body(F.silu(self.stem((x - mean) / std))).mean((2, 3)))


def test_the_spec_is_what_a_person_would_write(tmp_path):
    module = Classifier()
    spec, weights = imported(module, (3, 16, 20), tmp_path, dynamic=True).files
    assert spec.read_text() == (
        "input: {shape: [3, H=16, W=20], mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], "
        "image: {range: 1}}\n"
        "weights: net.safetensors\n"
        "\n"
        "blocks:\n"
        "  body_block:\n"
        "    args: {channels: null}\n"
        "    layers:\n"
        "      - batch_norm: {name: norm}\n"
        "      - conv: {name: squeeze, channels: $channels, kernel: 1, activation: relu}\n"
        "      - conv: {name: grow, channels: 8, kernel: 3, padding: 1}\n"
        "      - add: input\n"
        "\n"
        "layers:\n"
        "  - conv: {name: stem, channels: 8, kernel: 3, stride: 2, bias: false, activation: silu}\n"
        "  - sequence:\n"
        "      name: body\n"
        "      layers:\n"
        "        - body_block: {channels: 2}\n"
        "        - body_block: {repeat: 2, channels: 4}\n"
        "  - global_avg_pool\n"
        "  - flatten\n"
        "  - linear: {name: fc, features: 5}\n"
    )
    saved = safetensors.numpy.load_file(weights)
    state = {key: each for key, each in module.state_dict().items() if "num_batches" not in key}
    assert saved.keys() == state.keys()
    assert all(np.array_equal(saved[key], state[key]) for key in state)
    assert_matches(spec, module, (3, 31, 17))


def test_a_size_taken_from_another_tensor_follows_it(tmp_path):
    def pyramid(x, down):
        return x + F.interpolate(down(x), size=x.shape[2:], mode="bilinear")

    module = Wrapped(pyramid, nn.Conv2d(8, 8, 3, 2, 1))
    spec = imported(module, IMAGE, tmp_path, dynamic=True).files[0]
    assert "upsample: {mode: linear, like: affine}" in layer_lines(spec, names=False)
    assert_matches(spec, module, (4, 15, 8))


def test_a_chomped_convolution_is_causal(tmp_path):
    class Temporal(nn.Conv1d):
        def forward(self, x):
            return super().forward(x)[:, :, :-4].relu()

    module = Temporal(3, 5, 3, padding=4, dilation=2)
    spec = imported(module, (3, 20), tmp_path, dynamic=True).files[0]
    assert layer_lines(spec) == [
        "conv: {channels: 5, kernel: 3, padding: causal, dilation: 2, activation: relu}"
    ]
    assert_matches(spec, module, (3, 33))


@pytest.mark.parametrize(
    ("function", "node", "reason"),
    [
        (lambda x: x * torch.erf(x), "Erf", "no layer computes it"),
        (lambda x: x - x.mean(0), "ReduceMean", "across the batch"),
        (lambda x: x.flip(3), "Slice", "no layer puts values in the order"),
        (lambda x: x.abs() ** x, "Pow", "its exponent"),
    ],
)
def test_what_a_spec_cannot_say_is_refused_at_its_node(function, node, reason, tmp_path):
    (problem,) = errors_of(imported, Wrapped(function), IMAGE, tmp_path)
    assert problem.code == "unsupported-operator"
    assert f"`{node}` at node `/{node}`" in problem.message
    assert reason in problem.message
    assert [each.name for each in tmp_path.iterdir()] == ["net.onnx"]


def test_a_size_rule_that_no_layer_has_imports_only_at_one_size(tmp_path):
    module = Wrapped(lambda x: F.pad(x, (0, x.size(3) % 5, 0, 1)))
    (problem,) = errors_of(imported, module, IMAGE, tmp_path, dynamic=True)
    assert "`Pad`" in problem.message and "--input" in problem.help
    result = convspec.import_onnx(tmp_path / "net.onnx", tmp_path / "net.yaml", input="4x10x12")
    assert layer_lines(result.files[0])[-1] == "pad: [[0, 1], [0, 2]]"
    assert_matches(result.files[0], module, IMAGE)


@pytest.mark.parametrize(("limit", "scale"), [(65504.0, 1), (1e9, 1), (100.0, 100)])
def test_a_wide_clip_keeps_small_values_exact(limit, scale, tmp_path):
    model = nn.Sequential(nn.Hardtanh(-limit, limit), nn.Conv2d(2, 3, 3)).eval()
    x = noise(2, 2, 6, 5) * scale
    convspec.import_onnx(export(model, (x,), tmp_path / "m.onnx"), tmp_path / "s.yaml")
    assert relative_error(convspec.load(tmp_path / "s.yaml").session()(x), model(x).detach()) < 1e-5
