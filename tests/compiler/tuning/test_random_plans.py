"""Any mix of forms and layouts gives the reference's numbers, with any layer among them."""

import random
from collections import defaultdict

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import convspec
from convspec.compiler.options import Options
from convspec.compiler.portable import portable_model
from convspec.compiler.tuning.channels_last.rows import in_order
from convspec.compiler.tuning.form import PORTABLE
from convspec.compiler.tuning.geometry import tensors_read
from convspec.compiler.tuning.lowering import build
from convspec.compiler.tuning.polyphase.phases import Split, whole
from convspec.runtime.loading import engine_for
from tests.compiler.tuning.support import ENLARGEMENTS, JOINS, conv, decoder, lowered, planner_for
from tests.oracle import growing
from tests.oracle.comparing import assert_close
from tests.oracle.options import SPATIAL
from tests.oracle.reference import Reference


@st.composite
def networks(draw):
    rank = draw(st.integers(1, 3))

    def per_axis(*choices):
        return draw(st.lists(st.sampled_from(choices), min_size=rank, max_size=rank))

    def layer():
        channels = draw(st.sampled_from([16, 32, 32, 96, 5]))
        pairs = [list(pair) for pair in zip(per_axis(0, 1, 2), per_axis(0, 1, 3), strict=True)]
        kernel = per_axis(3, 3, 3, 1, 2, 4, 5, *([7, 9, 12] if rank == 1 else []))
        window = {
            "channels": channels,
            "kernel": kernel,
            "dilation": per_axis(1, 1, 1, 2, 3, *([11] if rank == 1 else [])),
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

    def price(workload, form):
        return 2 if form is PORTABLE else prices[workload, form.key] + form.work.nodes / 2000

    lowered(net, price, batch=batch, opset=opset)


def assert_every_offer_matches_pytorch(spec):
    """The direct plan, and then each form that a node is offered on phases or rows."""
    reference, options = Reference(spec), Options(batch=2)
    inputs = reference.sample(2)
    expected, feeds = reference(inputs), {name: x.numpy() for name, x in inputs.items()}
    weights = {name: each.numpy() for name, each in reference.weights.items()}
    planner = planner_for(convspec.load(spec), 2, weights)
    plans = [planner.direct]
    for at, (slot, _) in enumerate(planner.direct):
        operands = tensors_read(slot.node)
        if not operands or not (sizes := operands[0].shape[1:]):
            continue
        layouts = [(*whole(sizes)[:-1], Split(2)), *([in_order(sizes)] if len(sizes) < 3 else [])]
        offered = {
            form.key: form
            for layout in layouts
            for form in planner.forms(slot.workload, (layout,) * len(operands))
            if form.reads in layouts
        }
        for form in offered.values():
            plans.append([*planner.direct[:at], (slot, form), *planner.direct[at + 1 :]])
    for plan in plans:
        assert_close(engine_for(build(planner, plan, options).model, threads=1)(feeds), expected)
    portable = portable_model(planner.graph, planner.weights, options)
    assert build(planner, planner.direct, options).model.proto == portable.proto


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", SPATIAL)
def test_every_kind_of_layer_in_every_layout(kind, rank):
    grower = growing.Grower(random.Random(f"{kind} {rank}"), rank, sizes=[6, 4, 2][:rank])
    grower.add_input("x", channels=8)
    assert_every_offer_matches_pytorch(grower.finished(grower.add_any("x", [kind])))


@settings(max_examples=settings.default.max_examples // 4)
@given(growing.branching_networks())
def test_every_kind_of_join_in_every_layout(spec):
    reference = Reference(spec)
    assume(reference.is_stable(reference.sample(2)))
    assert_every_offer_matches_pytorch(spec)
