"""`import_torch`: a module comes in with what it needs to train."""

from collections import OrderedDict

import pytest
import safetensors.numpy
import torch
import torch.nn.functional as F
from torch import nn

import convspec
from tests.importer.support import assert_matches, layer_lines, noise, randomised
from tests.support import errors_of, relative_error

SHAPE = (3, 10, 12)


class DropPath(nn.Identity):
    drop_prob = 0.1


class NormAndAct(nn.BatchNorm2d):
    def __init__(self, channels):
        super().__init__(channels, momentum=0.03)
        self.act = nn.SiLU()

    def forward(self, x):
        return self.act(super().forward(x))


class Unit(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.grow, self.norm = nn.Conv2d(8, 4 * width, 1, bias=False), NormAndAct(4 * width)
        self.narrow, self.out = nn.Conv2d(4 * width, width, 1), nn.Conv2d(width, 8, 1)
        self.gamma, self.drop_path = nn.Parameter(torch.ones(8)), DropPath()

    def forward(self, x):
        y = self.out(self.narrow(self.norm(self.grow(x))))
        return x + self.drop_path(y * self.gamma.view(-1, 1, 1))


def classifier():
    stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Identity(), nn.BatchNorm2d(8), nn.ReLU())
    head = nn.Sequential(nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Dropout(0.2), nn.Linear(72, 5))
    return nn.Sequential(OrderedDict(stem=stem, units=nn.Sequential(Unit(2), Unit(3)), head=head))


class Function(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.conv = function, nn.Conv2d(3, 4, 1)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, self.conv(x))


def test_norms_dropout_and_names_are_kept(spec):
    module = classifier()
    result = convspec.import_torch(module, spec, input="3xH=10xW=12", range=1)
    assert result.notes == [] and all(each.training for each in module.modules())
    assert layer_lines(spec) == [
        "conv: {name: grow, channels: $channels * 4, kernel: 1, bias: false}",
        "batch_norm: {name: norm, momentum: 0.03}",
        "silu",
        "conv: {name: narrow, channels: $channels, kernel: 1}",
        "conv: {name: out, channels: 8, kernel: 1}",
        "scale: {name: gamma}",
        "dropout: {p: 0.1, mode: sample}",
        "add: input",
        "sequence:",
        "conv: {channels: 8, kernel: 3}",
        "identity",
        "batch_norm",
        "relu",
        "sequence:",
        "unit_block: {channels: 2}",
        "unit_block: {channels: 3}",
        "sequence:",
        "adaptive_avg_pool: 3",
        "flatten",
        "dropout: 0.2",
        "linear: 5",
    ]
    # The spec takes the module's later checkpoints as they are.
    x, trained = noise(2, 3, 17, 9), randomised(module, noise(2, *SHAPE))
    session = convspec.load(spec).session(trained.state_dict())
    assert relative_error(session(x.numpy()), trained(x).detach()) < 1e-5


def test_it_trains_as_the_module_does(spec):
    torch.manual_seed(0)
    module = Function(
        lambda self, x: self.plain(self.group(x * self.gain + self.shift) / 3).mean((2, 3)),
        gain=nn.Parameter(torch.ones(1)),
        shift=nn.Parameter(torch.zeros(4, 1, 1)),
        group=nn.GroupNorm(2, 4),
        plain=nn.Sequential(nn.BatchNorm2d(4, affine=False), nn.Conv2d(4, 2, 3), nn.BatchNorm2d(2)),
    )
    assert convspec.import_torch(module, spec, noise(2, *SHAPE), range=1).notes == []

    def losses(net):
        optimiser = torch.optim.SGD(net.train().parameters(), 0.3)
        for seed in range(5):
            loss = F.mse_loss(net(noise(4, *SHAPE, seed=seed)), noise(4, 2) + 1)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.item()

    ours, theirs = (
        [*losses(convspec.load(spec).to_torch(spec.with_suffix(".safetensors")))],
        [*losses(module)],
    )
    assert ours == pytest.approx(theirs, rel=1e-4) and theirs[-1] < 0.9 * theirs[0]


@pytest.mark.parametrize(
    ("function", "last_line"),
    [
        (lambda x: F.adaptive_max_pool2d(x, (3, 5)), "adaptive_max_pool: [3, 5]"),
        (lambda x: F.interpolate(x, size=4, mode="area"), "adaptive_avg_pool: 4"),
        (lambda x: F.adaptive_avg_pool2d(x, (None, 1)), "reduce: {op: mean, over: [2]}"),
        (lambda x: F.dropout2d(x, 0.3, training=False), "dropout: {p: 0.3, mode: channel}"),
        (
            lambda x: F.conv2d(x, torch.full((4, 1, 2, 2), 0.25), stride=2, groups=4),
            "conv: {weight: [[0.25, 0.25], [0.25, 0.25]], stride: 2}",
        ),
    ],
)
def test_what_an_export_would_lose_or_refuse(function, last_line, spec):
    module = Function(lambda _, x: function(x))
    convspec.import_torch(module, spec, "3xH=10xW=12")
    assert layer_lines(spec)[-1] == last_line
    assert_matches(spec, module, (3, 13, 7))


def test_a_module_may_refuse_some_sizes(spec):
    def even_only(_, x):
        assert x.shape[2] % 2 == 0
        return x

    module = Function(even_only)
    convspec.import_torch(module, spec, "3xH=10xW=12")
    assert_matches(spec, module, (3, 4, 7))


def test_a_module_that_is_used_twice_shares_its_weights(spec):
    module = Function(lambda self, x: self.norm(self.norm(x).tanh()), norm=nn.BatchNorm2d(4))
    weights = convspec.import_torch(randomised(module, noise(2, *SHAPE)), spec, SHAPE).files[1]
    assert len(safetensors.numpy.load_file(weights)) == 6
    assert_matches(spec, module, SHAPE)


def test_inputs_and_outputs_take_their_names(spec):
    class Pair(nn.Module):
        def forward(self, left, right):
            return {"sum": left + right, "more": [left.relu(), None, right.abs()]}

    convspec.import_torch(Pair(), spec, {"a": [2], "b": torch.ones(1, 2)})
    results = convspec.load(spec).session()({"a": [[1.0, -2.0]], "b": [[-3.0, 5.0]]})
    assert {name: each.tolist() for name, each in results.items()} == {
        "sum": [[-2, 3]],
        "more_0": [[1, 0]],
        "more_2": [[3, 5]],
    }


def test_weights_that_are_computed_are_reported(spec):
    module = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Conv2d(3, 4, 3)))
    (note,) = convspec.import_torch(module, spec, SHAPE, range=1).notes
    assert "computes the weights of `0`" in note
    assert_matches(spec, module, SHAPE)


@pytest.mark.parametrize(
    ("function", "shape", "code", "words"),
    [
        (lambda x: x if x.shape[2] % 2 else -x, "3xH=10xW=12", "verify-failed", "at 3×11×15"),
        (lambda x: x * len(x), SHAPE, "verify-failed", "when it was traced"),
        (lambda x: torch.fft.fft(x).real, SHAPE, "unsupported-operator", "cannot trace"),
        (lambda x: x, (4, 5, 5), "bad-input-size", "does not run on 1×4×5×5"),
        (lambda x: x, None, "missing-option", "what input"),
    ],
)
def test_refusals(function, shape, code, words, spec, capfd):
    (problem,) = errors_of(convspec.import_torch, Function(lambda _, x: function(x)), spec, shape)
    assert problem.code == code and words in problem.message
    assert not spec.exists() and capfd.readouterr().out == ""


@pytest.mark.parametrize("given", ["model.pt", {"weight": torch.ones(1)}])
def test_only_a_module_is_taken(given, spec):
    assert errors_of(convspec.import_torch, given, spec, SHAPE)[0].code == "bad-model"
