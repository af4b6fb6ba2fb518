"""Random layers and networks give PyTorch's shapes and values on every back end."""

from random import Random

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import convspec
from convspec.backends.onnx.emitter import OPSETS
from convspec.language.kinds import KINDS
from tests.oracle import growing, layers
from tests.oracle.comparing import BackEnds, assert_close, flat_spec
from tests.oracle.options import FLAT, SPATIAL
from tests.oracle.reference import Reference
from tests.support import errors_of

OPSET = st.sampled_from(OPSETS)
BATCH = st.sampled_from([None, 2])


def assert_agrees_with_pytorch(spec, opset, batch):
    back_ends = BackEnds(spec, opset=opset, batch=batch)
    for row in back_ends.net.summary().layers:
        assert row.shape == back_ends.declared[row.name].shape[1:], row.name
    weights, buffers = back_ends.reference.weights, back_ends.reference.buffers
    learned = [each for key, each in weights.items() if key not in buffers]
    assert back_ends.net.summary().params == sum(each.numel() for each in learned)
    inputs = back_ends.reference.sample()
    assume(back_ends.reference.is_stable(inputs))
    back_ends.assert_match_pytorch(inputs)


@given(growing.single_layers(), OPSET, BATCH)
def test_a_layer_matches_pytorch_or_both_refuse_it(spec, opset, batch):
    if Reference(spec).works():
        assert_agrees_with_pytorch(spec, opset, batch)
    else:
        assert errors_of(convspec.load, spec)


@given(growing.branching_networks(), OPSET, BATCH)
def test_a_branching_network_matches_pytorch(spec, opset, batch):
    assert_agrees_with_pytorch(spec, opset, batch)


@given(growing.fusible_networks(), OPSET, BATCH)
def test_no_fusion_changes_the_result(spec, opset, batch):
    assert_agrees_with_pytorch(spec, opset, batch)


@pytest.mark.parametrize(
    ("kind", "rank"),
    [(kind, rank) for kind in (*FLAT, *SPATIAL) for rank in range(4)
     if (kind in FLAT if rank == 0 else kind != "linear")],
)  # fmt: skip
def test_every_kind_on_every_number_of_axes(kind, rank):
    random = Random(f"{kind} {rank}")
    grower = growing.Grower(random, rank, sizes=[6, 4, 2][:rank])
    grower.add_input("x", channels=8)
    spec = grower.finished(grower.add_any("x", [kind]))
    assert kind in spec["layers"][-1]
    BackEnds(spec, opset=random.choice(OPSETS)).assert_match_pytorch()


def test_the_oracle_knows_and_draws_every_kind():
    assert {*layers.KINDS, *layers.JOINS, "sequence"} == set(KINDS)
    assert {*FLAT, *SPATIAL, "embedding"} == set(layers.KINDS)


def test_another_input_or_a_changed_weight_fails_the_comparison():
    conv = ("conv", {"channels": 4, "kernel": 3, "activation": "relu"})
    back_ends = BackEnds(flat_spec([3, 9, 8], conv, ("batch_norm", {}), conv))
    reference = back_ends.reference
    inputs, others = reference.sample(), reference.sample()
    back_ends.assert_match_pytorch(inputs)
    for run, tolerance in back_ends.runners.values():
        with pytest.raises(AssertionError):
            assert_close(run({"x": others["x"].numpy()}), reference(inputs), tolerance)
    reference.weights["n0.weight"] = reference.weights["n0.weight"] * 1.01
    for run, tolerance in back_ends.runners.values():
        with pytest.raises(AssertionError):
            assert_close(run({"x": inputs["x"].numpy()}), reference(inputs), tolerance)


LINEAR, CORNERS = {"mode": "linear"}, {"mode": "linear", "align_corners": True}
CONV = ("conv", {"channels": 8, "kernel": 3, "padding": 1})
HARD_CASES = {
    "a small image kept at its size": ([3, 3, 2], ("upsample", {"scale": [2.5, 1.25]})),
    "a small image doubled by 2.2": ([3, 9, 4], ("upsample", {"scale": 2.2})),
    "a large image is scaled as written": ([3, 3, 300], ("upsample", {"scale": 1.25})),
    "a signal is scaled as written": ([3, 4], ("upsample", {"scale": 2.2})),
    "a scale whose inverse rounds down": ([1, 30], ("upsample", {"scale": 41})),
    "a product just short of whole": ([1, 90], ("upsample", {"scale": 0.7})),
    "audio blended by 3": ([1, 16000], ("upsample", {"scale": 3} | LINEAR)),
    "audio blended to a size": ([1, 16000], ("upsample", {"size": 48007} | LINEAR)),
    "audio with aligned ends": ([1, 16000], ("upsample", {"scale": 2} | CORNERS)),
    "a tall image with aligned corners": ([1, 4000, 3], ("upsample", {"scale": 2} | CORNERS)),
    "a blend to one cell": ([2, 5, 6], ("upsample", {"size": [1, 3]} | LINEAR)),
    "Keras's 3-D average on a thin input": (
        [3, 5, 1, 2],
        ("avg_pool", {"kernel": 3, "stride": [2, 1, 3], "padding": "same_upper"}),
    ),
    "a window that holds only padding": (
        [8, 2, 2],
        ("max_pool", {"kernel": 2, "dilation": 3, "padding": 1}),
    ),
    "zeros before a max pool": (
        [8, 5, 6],
        CONV,
        ("pad", {"amount": 1}),
        ("max_pool", {"kernel": 2}),
    ),
    "zeros before an average that leaves padding out": (
        [8, 5, 6],
        ("pad", {"amount": 1}),
        ("avg_pool", {"kernel": 3, "padding": 1, "count_include_pad": False}),
    ),
    "one weight in different groups, with scalings to fold": (
        [4, 5],
        ("conv_transpose", {"channels": 4, "kernel": 1, "bias": False, "groups": 2}),
        ("affine", {"scale": 2}),
        ("conv_transpose", {"channels": 2, "kernel": 1, "bias": False, "share": "n0"}),
        ("affine", {"scale": 2}),
    ),
    "a constant too small for float32": (
        [4, 3, 2],
        ("local_response_norm", {"size": 3, "alpha": 1e-50}),
    ),
    **{
        f"cubic to {size} between transposes": (
            [8, 6, 6],
            ("layer_norm", {}),
            ("upsample", {"size": size, "mode": "cubic"}),
            ("layer_norm", {}),
        )
        for size in ([3, 6], [6, 12], [12, 12], [7, 9])
    },
    "the norm of zeros": ([3, 5], ("affine", {"scale": 0}), ("l2_norm", {})),
} | {
    f"{name} of large values": ([8, 5, 6], CONV, ("affine", {"scale": 200}), (name, {}))
    for name in (
        "elu",
        "gelu",
        "silu",
        "mish",
        "sigmoid",
        "log_softmax",
        "softplus",
        "selu",
        "gelu_tanh",
    )
}


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_cases(name):
    BackEnds(flat_spec(*HARD_CASES[name])).assert_match_pytorch()


def test_a_shared_block_matches_one_module_used_twice():
    torch.manual_seed(0)
    tower = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 3), torch.nn.BatchNorm2d(4)).eval()
    tower[1].running_mean.normal_()
    tower[1].running_var.uniform_(0.5, 2)
    net = convspec.load(
        {
            "inputs": {"left": [2, 7, 6], "right": [2, 7, 6]},
            "blocks": {"tower": {"layers": [{"conv": {"channels": 4, "kernel": 3}}, "batch_norm"]}},
            "layers": [
                {"tower": {"name": "a"}},
                {"tower": {"name": "b", "from": "right", "share": "a"}},
                {"sub": ["a", "b"]},
            ],
        }
    )
    left, right = torch.randn(2, 3, 2, 7, 6)
    expected = (tower(left) - tower(right)).detach()
    assert net.summary().params == sum(each.numel() for each in tower.parameters())
    for backend in ("numpy", "onnxruntime"):
        session = net.session(tower.state_dict(prefix="a."), backend=backend)
        np.testing.assert_allclose(session(left, right), expected, atol=1e-5)
