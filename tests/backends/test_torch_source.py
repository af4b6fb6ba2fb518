"""What the written file says."""

import ast
import subprocess
import sys

import pytest
import torch
from torch import nn

import convspec
from convspec.backends.torch.parts import MODULE_ATTRIBUTES
from tests.backends.torch_support import AWKWARD_NAMES, assert_faithful
from tests.support import EXAMPLES, example, network

CONV = {"channels": 2, "kernel": 3, "padding": "same"}


def classes(source):
    return [each.name for each in ast.parse(source).body if isinstance(each, ast.ClassDef)]


def test_a_plain_chain_is_a_sequential_with_its_shapes():
    layers = [
        {"conv": {"channels": 4, "kernel": [3, 5], "stride": 2}},
        "relu",
        "flatten",
        {"linear": 2},
    ]
    assert network([1, 9, 9], *layers, name="tiny").torch() == (
        '''"""tiny, for PyTorch."""

from torch import nn


class Net(nn.Sequential):
    """From [N, 1, 9, 9] to [N, 2].

    It has 162 parameters. Shapes in comments leave out the batch, N.
    """

    def __init__(self) -> None:
        super().__init__(
            nn.Conv2d(1, 4, (3, 5), stride=2),  # 4x4x3
            nn.ReLU(),
            nn.Flatten(),  # 48
            nn.Linear(48, 2),  # 2
        )
'''
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("resnet18", ["Normalize", "Basic", "BasicWithDownsample", "Net"]),
        ("densenet121", ["Normalize", "DenseLayer", "Transition", "Net"]),
        ("unet", ["DoubleConv", "Down", "Up", "Net"]),
        ("wavenet", ["Gated", "GatedNoResidual", "Net"]),
    ],
)
def test_copies_share_a_class(name, expected):
    assert classes(example(name).torch()) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "resnet50",
            "def __init__(self, in_channels: int, width: int, out_channels: int, stride: int = 1)",
        ),
        ("resnet50", "self.conv3 = nn.Conv2d(width, out_channels, 1, bias=False)"),
        ("resnet18", "mean and std are applied inside"),
        ("efficientnet_b0", "drop=0.075,"),
        ("detector_backbone", "TopDown(fine_channels=256)"),
        ("detector_backbone", 'return {"p3": p3, "p4": p4, "p5": p5}'),
        ("edge_filter", "Gradient(filter=[[1, 0, -1], [2, 0, -2], [1, 0, -1]])"),
        ("siamese", "second = self.first(right)"),
        ("unet", "def forward(self, x: Tensor, skip: Tensor) -> Tensor:"),
        ("wavenet", "x, stack_1_skip = self.stack[1](x)"),
    ],
)
def test_it_reads_as_a_person_would_write_it(name, text):
    assert text in example(name).torch()


def test_a_default_that_follows_another_option_is_not_left_out():
    block = {"args": {"k": None}, "layers": [{"max_pool": {"kernel": "$k", "stride": 2}}]}
    net = network([2, 20], {"pool": 2}, {"pool": 3}, blocks={"pool": block})
    assert classes(net.torch()) == ["Pool", "Net"]
    assert_faithful(net)


@pytest.mark.parametrize("join", ["add", "sub", "mul", "maximum", "concat"])
def test_a_join_collects_from_every_copy(join):
    layers = [{"conv": CONV | {"name": "skip", "activation": "tanh"}}, {"add": "input"}]
    net = network(
        [2, 6],
        {"unit": {"name": "stack", "repeat": 9}},
        {join: {"name": "all", "of": ["input", "stack.*.skip", "stack"]}},
        blocks={"unit": {"layers": layers}},
        outputs=["all", "stack.2", "stack.4.skip"],
    )
    assert_faithful(net)


def test_every_name_at_once():
    convs = [{"conv": CONV | {"name": name, "activation": "tanh"}} for name in AWKWARD_NAMES]
    nested = {"sequence": {"name": "train", "layers": convs}}
    net = network([2, 4], *convs, nested, {"concat": AWKWARD_NAMES})
    assert_faithful(net).train().double()


def test_no_attribute_of_a_container_is_overlooked():
    containers = nn.Module(), nn.Sequential(), nn.ModuleList(), nn.ModuleDict()
    public = {name for each in containers for name in dir(each) if not name.startswith("_")}
    assert public <= MODULE_ATTRIBUTES


@pytest.mark.parametrize(
    "text",
    ['"""\nraise SystemExit\n"""', "ends in \\", 'ends in "', "\\N{x} \\u12", "猫 é", "{0} %s"],
)
def test_a_description_stays_text(text):
    source = network([2], "relu", name=text, description=text).torch()
    words = text.split()
    assert ast.get_docstring(ast.parse(source)).split()[-len(words) :] == words
    exec(source, {})


def test_control_characters_are_written_as_escapes():
    source = network([2], "relu", description="a\x1b[2J\u202eb " * 40).torch()
    assert source.isascii() and source.replace("\n", "").isprintable()
    assert max(map(len, source.splitlines())) < 100


def test_the_deepest_nesting_is_still_python():
    layers = [{"conv": CONV}]
    for _ in range(24):
        layers = [{"sequence": {"name": "inner", "repeat": 1, "layers": ["tanh", *layers]}}]
    net = network([2, 4], *layers)
    assert_faithful(net)


def test_thousands_of_layers_and_operands():
    net = network([2], {"affine": {"name": "step", "repeat": 3000, "shift": 1}}, {"add": "step.*"})
    assert max(map(len, net.torch().splitlines())) < 100
    assert net.to_torch()(torch.zeros(1, 2)).tolist() == [[3000 * 3001 / 2] * 2]


def test_writing_needs_neither_torch_nor_numpy():
    code = (
        "import sys, convspec; convspec.load(sys.argv[1]).torch();"
        "print(sorted({'torch', 'numpy'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-c", code, EXAMPLES / "resnet18.yaml"]
    assert subprocess.check_output(command, text=True, cwd=EXAMPLES.parent) == "[]\n"


def test_the_command_writes_what_the_method_gives(convspec_cli, tmp_path):
    spec = EXAMPLES / "resnet18.yaml"
    assert (
        convspec_cli("torch", spec, "--outputs", "layer1,layer2.0.bn1", "-o", "net.py").status == 0
    )
    source = (tmp_path / "net.py").read_text("utf-8")
    assert source == convspec.load(spec, outputs=["layer1", "layer2.0.bn1"]).torch()
    assert "layer3" not in source
