"""Every form, in any mix of layouts, gives the reference's numbers."""

import random
from collections import defaultdict
from unittest import mock

import numpy as np
import onnx
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import convspec
from convspec.backends.numpy import Interpreter
from convspec.backends.onnx import saving
from convspec.backends.onnx.steps import program
from convspec.compiler.options import Options
from convspec.compiler.passes import run_passes
from convspec.compiler.tuning import slicing
from convspec.compiler.tuning.form import PORTABLE
from convspec.compiler.tuning.lowering import build
from convspec.compiler.tuning.planner import Planner, Prices
from convspec.compiler.tuning.report import choices
from convspec.compiler.tuning.rows import winograd as rows_winograd
from convspec.runtime.loading import engine_for
from convspec.weights.initialise import random_inputs, random_weights
from tests.support import network, relative_error


def lowered(net, price, options=Options()):  # noqa: B008
    """The plan that these prices lead to, after checking its model against the reference."""
    graph, weights = run_passes(net.graph, random_weights(net.graph))
    planner = Planner(program(graph), options.batch or 1)
    plan = planner.cheapest(Prices(price, lambda *_: 0.01))
    model = build(graph, planner, plan, weights, options).model
    onnx.checker.check_model(b"".join(saving.pieces(model)), full_check=True)
    assert {node.domain for node in model.proto.graph.node} == {""}
    feeds = random_inputs(graph, options.batch or 2, np.random.default_rng(7))
    actual = engine_for(model, threads=1)(feeds)
    for name, expected in Interpreter(net.graph, weights, np.float64)(feeds).items():
        assert relative_error(actual[name], expected) < 1e-4
    return [form.name + place.remark for place, form in plan]


def favouring(*names):
    return lambda _, form: 0 if form.name in names else 1


def conv(channels=32, **options):
    return {"conv": {"channels": channels, "kernel": 3, "padding": 1, **options}}


UP = {"conv_transpose": {"channels": 16, "kernel": 4, "stride": 2, "padding": 1}}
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
    ("direct on rows", [32, 13, 18], [conv(5, stride=2)]),
    ("direct on rows", [32, 13, 18], [conv(kernel=1, padding=0)]),
    ("direct on rows", [32, 99], [conv(kernel=2, dilation=16, padding="causal")]),
    (
        "direct on rows",
        [32, 5, 7],
        [{"conv_transpose": {"channels": 9, "kernel": [2, 3], "stride": [2, 3]}}],
    ),
    ("fused with a copy", [32, 5, 7], [conv(), {"add": "input"}, "leaky_relu"]),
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


def patches(factors, **options):
    return {"conv_transpose": {"channels": 16, "kernel": factors, "stride": factors, **options}}


ENLARGEMENTS = [
    lambda factors: [patches(factors)],
    lambda factors: [patches(factors, bias=False)],
    lambda factors: [patches(factors, bias=False), "batch_norm"],
    lambda factors: [{"upsample": factors}],
]
JOINS = [["skip", "previous"], ["previous", "skip"], ["skip", "previous", "skip"], None]


def decoder(enlargement, factors, join, last):
    ((kind, options),) = enlargement[0].items()
    options = options if isinstance(options, dict) else {"scale": options}
    layers = [{kind: options | {"from": "input"}}, *enlargement[1:]]
    skip = [{"upsample": factors}, conv(16, name="skip")]
    return [*skip, *layers, {"concat": join}, last] if join else [*layers, last]


@pytest.mark.parametrize("shape", [[32, 7], [32, 5, 6], [32, 3, 5, 4]])
@pytest.mark.parametrize("enlargement", ENLARGEMENTS)
@pytest.mark.parametrize("join", JOINS[:3])
def test_an_enlargement_is_composed_with_the_next_convolution(shape, enlargement, join):
    net = network(shape, *decoder(enlargement(2), 2, join, conv()), "batch_norm")
    planner = Planner(program(run_passes(net.graph, random_weights(net.graph))[0]), 1)
    composed = {place.kind for place in planner.places if place.remark}
    plan = lowered(net, lambda kind, form: -(kind in composed))
    assert plan[-1] == "polyphase, merged with the upsampling before it"


@pytest.mark.parametrize(
    "layers",
    [
        [patches(2, activation="relu"), conv()],
        [patches(2, output_padding=1), conv()],
        [patches(2, name="up"), conv(16), {"add": "up"}],
        [UP, conv()],
        [patches(2), conv(stride=2)],
        [patches(2), conv(padding_mode="reflect")],
    ],
)
def test_composing_declines(layers):
    planner = Planner(program(network([32, 5, 6], *layers).graph), 1)
    assert len(planner.places) == len(planner.direct)


@pytest.mark.parametrize(("channels", "groups", "merged"), [(32, 8, 2), (32, 8, 4), (96, 4, 2)])
def test_narrow_groups_are_merged(channels, groups, merged):
    net = network([channels, 7, 6], conv(channels, groups=groups), "batch_norm")
    planner = Planner(program(run_passes(net.graph, random_weights(net.graph))[0]), 1)
    remark = f", with groups merged in {merged}s"
    (wanted,) = (place.kind for place in planner.places if place.remark == remark)
    assert lowered(net, lambda kind, form: kind != wanted)[-1].endswith(remark)


@pytest.mark.parametrize(
    "names",
    [
        ("Winograd 4×2", "on each phase", "pool of phases", "global pool of phases"),
        ("Winograd 4×4 on rows", "on rows", "pool on rows"),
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
        lowered(network(shape, layer), lambda _, form: 0 if "Winograd" in form.name else 1)
        == ["direct"] * 2
    )


def test_against_pytorch_directly():
    net = network([32, 11, 14], conv(dilation=[1, 2]))
    weights, planner = random_weights(net.graph), Planner(program(net.graph), 1)
    x = random_inputs(net.graph, 3, np.random.default_rng(0))["input"]
    tensors = map(torch.from_numpy, (x, weights["0.weight"], weights["0.bias"]))
    expected = torch.nn.functional.conv2d(*tensors, padding=1, dilation=(1, 2))
    first, (place, _) = planner.direct
    forms = planner.forms(place.kind, (None,))
    assert len(forms) > 8
    for form in forms:
        engine = engine_for(
            build(net.graph, planner, [first, (place, form)], weights, Options()).model
        )
        assert relative_error(engine({"input": x})["output"], expected) < 1e-4
        assert relative_error(engine({"input": x[::-1].copy()})["output"], expected) > 0.1


@st.composite
def networks(draw):
    rank = draw(st.integers(1, 3))

    def per_axis(*choices):
        return draw(st.lists(st.sampled_from(choices), min_size=rank, max_size=rank))

    def layer():
        channels = draw(st.sampled_from([16, 32, 32, 96, 5]))
        pairs = [list(pair) for pair in zip(per_axis(0, 1, 2), per_axis(0, 1, 3), strict=True)]
        kernel = per_axis(3, 3, 3, 1, 2, 4, 5, *[7, 9, 12] * (rank == 1))
        window = {
            "channels": channels,
            "kernel": kernel,
            "dilation": per_axis(1, 1, 1, 2, 3, *[11] * (rank == 1)),
        }
        branch = {
            "sequence": [
                conv("$input.channels", activation="relu"),
                {draw(st.sampled_from(["add", "sub", "mul", "concat"])): "input"},
            ]
        }
        factors = per_axis(2, 2, 1, 3)
        enlargement = draw(st.sampled_from(ENLARGEMENTS))(factors)
        within = [[each % taps for each in pair] for pair, taps in zip(pairs, kernel, strict=True)]
        last = {"channels": channels, "kernel": kernel, "padding": within}
        layers = decoder(enlargement, factors, draw(st.sampled_from(JOINS)), {"conv": last})
        pool = {"max_pool": {"kernel": factors, "stride": factors}}
        up = {"sequence": [pool, {"sequence": layers}]}
        return draw(
            st.sampled_from(
                [
                    conv(channels),
                    branch,
                    {"conv": window | {"padding": pairs, "bias": draw(st.booleans())}},
                    {"conv": window | {"padding": "same_upper", "stride": per_axis(1, 2, 3)}},
                    {"conv": {"kernel": kernel, "padding": "same", "groups": "depthwise"}},
                    conv(32, groups=draw(st.sampled_from([2, 4, 8]))),
                    up,
                    up,
                    {
                        "conv_transpose": window
                        | {"stride": per_axis(1, 2), "padding": per_axis(0, 1)}
                    },
                    {"max_pool": {"kernel": per_axis(1, 2, 3), "stride": per_axis(1, 2, 3)}},
                    {"avg_pool": per_axis(1, 2, 3)},
                    {"upsample": per_axis(1, 2)},
                    {
                        "sequence": [
                            {"max_pool": 2},
                            {"upsample": {"like": "input"}},
                            {"concat": "input"},
                        ]
                    },
                    {"crop": per_axis(3, 4, 5)},
                    draw(
                        st.sampled_from(
                            [
                                "relu",
                                "silu",
                                "sigmoid",
                                "batch_norm",
                                "layer_norm",
                                "prelu",
                                "softmax",
                            ]
                        )
                    ),
                    draw(st.sampled_from(["global_avg_pool", "global_max_pool", {"pad": 1}])),
                ]
            )
        )

    sizes = [draw(st.integers(4, {1: 70, 2: 21, 3: 9}[rank])) for _ in range(rank)]
    return {
        "input": [32, *sizes],
        "layers": [conv(), *(layer() for _ in range(draw(st.integers(1, 4))))],
    }


@given(
    networks(),
    st.integers(0, 2**32),
    st.sampled_from([None, 1, 3, 10]),
    st.sampled_from([13, 18, 21]),
)
def test_random_plans_on_random_networks(spec, seed, batch, opset):
    net = convspec.load(spec, check=False)
    assume(net.ok)
    generator = random.Random(seed)
    prices = defaultdict(generator.random)

    def price(kind, form):
        return (
            2 if form is PORTABLE else prices[kind, form.name, form.reads] + form.work.nodes / 2000
        )

    with mock.patch.object(slicing, "_CACHE_BYTES", generator.choice([0, 2**14, 2**30])):
        lowered(net, price, Options(batch=batch, opset=opset))


def test_a_large_batch_runs_in_slices(monkeypatch):
    monkeypatch.setattr(slicing, "_CACHE_BYTES", 2**14)
    names = [
        f"{each}{slicing.SUFFIX}" for each in ("Winograd 4×1", "on each phase", "pool of phases")
    ]
    net = network([32, 12, 10], conv(activation="relu"), {"max_pool": 2}, "flatten")
    assert lowered(net, favouring(*names), Options(batch=4))[1:4] == names
    assert not any(slicing.SUFFIX in name for name in lowered(net, favouring(*names)))


def test_upsampled_phases_survive_the_joining_of_slices(monkeypatch):
    monkeypatch.setattr(slicing, "_CACHE_BYTES", 0)
    names = ["Winograd 2×1", f"repeated phases{slicing.SUFFIX}", "polyphase with upsampling"]
    net = network([32, 6, 5], conv(), {"upsample": 2}, conv(5))
    assert lowered(net, favouring(*names), Options(batch=2))[1:] == names


def test_a_large_map_runs_in_strips(monkeypatch):
    monkeypatch.setattr(rows_winograd, "_STRIP_BYTES", 0)
    name = "Winograd 4×4 on rows, in strips"
    assert lowered(network([32, 45, 41], conv()), favouring(name))[-1] == name


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("Fourier 24 on rows", conv(kernel=9)),
        ("Winograd 4 on rows", conv(dilation=300)),
        ("direct on rows", conv(stride=2)),
    ],
)
def test_the_file_does_not_grow_with_the_input(name, layer):
    def size(length):
        graph = network([32, length], layer).graph
        planner = Planner(program(graph), 1)
        plan = planner.cheapest(Prices(favouring(name), lambda *_: 0.01))
        assert plan[-1][1].name == name
        return build(graph, planner, plan, random_weights(graph), Options()).model.size

    assert size(48_017) < size(4_001) + 1000
    assert name in lowered(network([32, 4_001], layer), favouring(name))


def test_merged_layers_are_reported_under_the_convolution():
    net = network([32, 5, 6], *decoder([patches(2)], 2, JOINS[0], conv(name="last")))
    planner = Planner(program(net.graph), 1)
    merged = {place.kind for place in planner.places if place.remark}
    plan = planner.cheapest(
        Prices(lambda kind, form: -(kind in merged) - (form.name == "Winograd 2×2"), lambda *_: 0.1)
    )
    assert choices(plan) == {
        "skip": "Winograd 2×2",
        "last": "Winograd 2×2 and polyphase, merged with the upsampling before it",
    }
