"""Each form gives the reference's numbers, and is offered only where it applies."""

import numpy as np
import pytest
import torch

from convspec.compiler.options import Options
from convspec.compiler.tuning.channels_last import winograd as rows_winograd
from convspec.compiler.tuning.lowering import build
from convspec.compiler.tuning.report import form_name
from convspec.runtime.loading import engine_for
from convspec.weights.initialise import random_inputs, random_weights
from tests.compiler.tuning.support import UP, cheapest, conv, favouring, lowered, planner_for
from tests.support import network, relative_error

FIRES = [
    *(
        (f"Winograd {tile}", [32, 13, 18], [conv()])
        for tile in ("2×1", "3×1", "4×1", "2×2", "4×2", "4×4")
    ),
    *(
        (f"Winograd {tile} on rows", [32, 13, 18], [conv()])
        for tile in ("2×2", "4×4", "5×4", "5×5", "6×6")
    ),
    *((f"Winograd {tile}", [32, 47], [conv(kernel=9)]) for tile in "234"),
    *((f"Winograd {tile}", [32, 6, 9, 7], [conv()]) for tile in ("4×1×1", "2×2×1", "4×4×1")),
    ("Winograd 4×2", [32, 13, 18], [conv(kernel=5)]),
    ("Winograd 3", [32, 99], [conv(dilation=16, padding="causal")]),
    ("Winograd 4×4 on rows", [32, 13, 18], [conv(dilation=[20, 1], padding="same")]),
    ("Winograd 4 on rows", [32, 99], [conv(dilation=16, padding="causal")]),
    ("Winograd 4×4 on rows, weights first", [32, 5, 5], [conv(128)]),
    *((f"Fourier {tile} on rows", [32, 203], [conv(kernel=9)]) for tile in (8, 16, 24)),
    ("Fourier 9 on rows", [32, 203], [conv(kernel=4, dilation=3)]),
    ("Fourier 128 on rows, grouped", [32, 203], [conv(kernel=65)]),
    ("copy", [32, 5, 7], [conv(), {"add": "input"}, "leaky_relu"]),
    ("1×1 convolution", [2051], [{"linear": 1030}, "batch_norm"]),
    ("1×1 convolution", [16400], [{"linear": {"features": 530, "bias": False}}]),
    ("Winograd 4×4 on rows, grouped", [32, 5, 9], [conv(128)]),
    ("polyphase", [5, 7, 6], [UP]),
    ("polyphase", [5, 5, 7, 6], [conv(stride=2)]),
    ("polyphase with upsampling", [5, 7, 6], [{"upsample": 2}, conv()]),
]


@pytest.mark.parametrize(("name", "shape", "layers"), FIRES)
def test_a_form_fires(name, shape, layers):
    assert name in lowered(network(shape, *layers), favouring(name))


@pytest.mark.parametrize(
    "names",
    [
        ("Winograd 4×2", "pointwise", "pool"),
        ("Winograd 4×4 on rows", "pointwise on rows", "pool on rows"),
    ],
)
def test_pools_adds_and_concats_need_no_round_trip(names):
    layers = [
        conv(name="a", activation="relu"),
        conv(),
        {"add": "a"},
        {"concat": "a"},
        {"max_pool": 2},
        conv(),
        "global_avg_pool",
    ]
    plan = lowered(network([32, 19, 22], *layers), favouring(*names))
    assert set(plan[1:-1]) <= set(names)


@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ([32, "H=16", 16], conv()),
        ([32, 16, 16], conv(stride=2)),
        ([32, 16, 16], conv(groups="depthwise")),
        ([32, 16, 16], conv(padding_mode="reflect")),
        ([32, 16, 16], conv(kernel=1, padding=0)),
        ([3, 16, 16], conv()),
    ],
)
def test_winograd_declines(shape, layer):
    assert (
        lowered(
            network(shape, layer), lambda _, form: 0 if form.method.algorithm == "Winograd" else 1
        )
        == ["direct"] * 2
    )


def test_against_pytorch_directly():
    net = network([32, 11, 14], conv(dilation=[1, 2]))
    weights, planner = random_weights(net.graph), planner_for(net)
    x = random_inputs(net.graph, 3, np.random.default_rng(0))["input"]
    tensors = map(torch.from_numpy, (x, weights["0.weight"], weights["0.bias"]))
    expected = torch.nn.functional.conv2d(*tensors, padding=1, dilation=(1, 2))
    first, (slot, _) = planner.direct
    forms = planner.forms(slot.workload, (None,))
    assert len(forms) > 8
    for form in forms:
        engine = engine_for(build(planner, [first, (slot, form)], Options()).model)
        assert relative_error(engine({"input": x})["output"], expected) < 1e-4
        assert relative_error(engine({"input": x[::-1].copy()})["output"], expected) > 0.1


def test_a_large_map_runs_in_strips(monkeypatch):
    monkeypatch.setattr(rows_winograd, "_STRIP_BYTES", 0)
    name = "Winograd 4×4 on rows, in strips"
    assert lowered(network([32, 45, 41], conv()), favouring(name))[-1] == name


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("Fourier 24 on rows", conv(kernel=9)),
        ("Winograd 4 on rows", conv(dilation=300)),
    ],
)
def test_the_file_does_not_grow_with_the_input(name, layer):
    def size(length):
        planner = planner_for(network([32, length], layer))
        plan = cheapest(planner, favouring(name))
        assert form_name(plan[-1][1]) == name
        return build(planner, plan, Options()).model.size

    assert size(48_017) < size(4_001) + 1000
    assert name in lowered(network([32, 4_001], layer), favouring(name))
