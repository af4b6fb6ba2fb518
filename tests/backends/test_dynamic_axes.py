"""One model with dynamic axes is right at every valid size: nothing of the declared is baked in."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import convspec
from convspec.backends.onnx.emitter import OPSETS
from tests.oracle import growing
from tests.oracle.comparing import BackEnds, flat_spec
from tests.oracle.layers import RejectedError
from tests.support import errors_of

UPPER, CEIL = {"padding": "same_upper"}, {"ceil_mode": True}
STRIDED = {"kernel": [4, 3], "stride": [3, 2]}
DOWN = ("conv", {"channels": 4, "kernel": 3, "stride": [2, 3], "padding": 1})
BACK = {"channels": 2, "kernel": 3, "stride": [2, 3], "like": "x"}
#: Valid sizes are judged one axis at a time, and these may refuse a combination of them.
MULTIPLY_AXES = {"reshape", "flatten", "instance_norm", "group_norm"}
CHAINS = {
    **{
        f"same_upper with {mode}": [
            ("conv", {"channels": 3, "padding_mode": mode} | STRIDED | UPPER)
        ]
        for mode in ("zeros", "reflect", "replicate", "circular")
    },
    "same_upper max pool": [("max_pool", STRIDED | UPPER | {"dilation": [1, 2]})],
    "same_upper average": [("avg_pool", STRIDED | UPPER)],
    "same_upper average with padding": [
        ("avg_pool", STRIDED | UPPER | {"count_include_pad": True})
    ],
    "same_upper transposed": [("conv_transpose", {"channels": 2} | STRIDED | UPPER)],
    "ceil max pool": [("max_pool", STRIDED | CEIL | {"padding": 1})],
    "ceil average": [("avg_pool", STRIDED | CEIL | {"padding": 1})],
    "ceil average without padding": [
        ("avg_pool", STRIDED | CEIL | {"padding": 1, "count_include_pad": False})
    ],
    "transposed like": [DOWN, ("conv_transpose", BACK | {"padding": 1})],
    "dilated transposed like": [DOWN, ("conv_transpose", BACK | {"padding": 4, "dilation": 4})],
    "crop like": [DOWN, ("crop", {"from": "x", "like": "n0"})],
    "crop to a size": [("crop", {"size": [3, 2]})],
    "nearest like": [DOWN, ("upsample", {"like": "x"})],
    "linear like": [DOWN, ("upsample", {"like": "x", "mode": "linear"})],
    "aligned like": [DOWN, ("upsample", {"like": "x", "mode": "linear", "align_corners": True})],
    "nearest to a size": [("upsample", {"size": [5, 16]})],
    "fractional nearest": [("upsample", {"scale": [1.25, 2.2]})],
    "fractional linear": [("upsample", {"scale": [1.25, 0.6], "mode": "linear"})],
    "cubic like": [DOWN, ("upsample", {"like": "x", "mode": "cubic"})],
    "aligned cubic": [("upsample", {"scale": 2, "mode": "cubic", "align_corners": True})],
    "fractional cubic": [("upsample", {"scale": [1.25, 0.6], "mode": "cubic"})],
    "coordinates": [DOWN, ("coordinates", {})],
    "slices from the end": [
        ("slice", {"channels": [1, -1], "axis": 1}),
        ("slice", {"channels": [-2, None], "axis": 2}),
    ],
    "to a signal and back": [("reshape", {"shape": [2, -1]}), ("reshape", {"like": "x"})],
    "channels from an axis": [("permute", {"order": [2, 0, 1]}), ("max_pool", STRIDED | UPPER)],
    "adaptive average": [("adaptive_avg_pool", {"size": [4, 3]})],
    "adaptive max": [("adaptive_max_pool", {"size": [4, 3]})],
    "reflect": [("pad", {"amount": [[2, 1], [0, 3]], "mode": "reflect"})],
    "circular": [("pad", {"amount": [[2, 1], [0, 3]], "mode": "circular"})],
    "reshape to a signal": [("reshape", {"shape": [2, -1]}), ("avg_pool", {"kernel": 3} | UPPER)],
    "reshape to channels": [("reshape", {"shape": [-1, 2]}), ("softmax", {})],
    "instance norm": [("instance_norm", {"affine": True, "eps": 0.01})],
    "group norm": [("group_norm", {"groups": 2, "eps": 0.01})],
    "layer norm": [("layer_norm", {})],
    "local response norm": [("local_response_norm", {"size": 2, "alpha": 1.0})],
    "unshuffle and shuffle": [("pixel_unshuffle", {"factor": 3}), ("pixel_shuffle", {"factor": 2})],
}


@pytest.mark.parametrize("name", CHAINS)
def test_one_model_is_right_at_every_size(name):
    back_ends = BackEnds(flat_spec([4, "H=12", "W=6"], *CHAINS[name]))
    heights, widths = back_ends.net.sizes().axes
    grid = product(range(1, 11), (2, 3, 4, 5, 9))
    valid = [(height, width) for height, width in grid if height in heights and width in widths]
    assert len(valid) >= 6
    for height, width in valid:
        back_ends.assert_match_pytorch(back_ends.reference.sample(1, H=height, W=width))


@given(
    growing.single_layers(dynamic=True)
    | growing.branching_networks(dynamic=True)
    | growing.fusible_networks(dynamic=True)
    | growing.strided_networks(),
    st.sampled_from(OPSETS),
    st.randoms(use_true_random=True),
)
def test_a_random_network_is_right_at_other_sizes(spec, opset, random):
    back_ends = BackEnds(spec, opset=opset)
    reference, axes = back_ends.reference, back_ends.net.sizes().axes
    for _ in range(4):
        sizes = {
            axis.name: random.choice(axis.valid(axis.declared + 24 // len(axes) ** 2))
            for axis in axes
            if axis.dynamic
        }
        inputs = reference.sample(random.randint(1, 3), **sizes)
        try:
            stable = reference.is_stable(inputs)
        except RejectedError as refusal:
            assert MULTIPLY_AXES & {kind for layer in spec["layers"] for kind in layer}
            # A layer that feeds no output is never run.
            if str(refusal).split(":")[0] in {node.scope.path for node in back_ends.net.graph.live}:
                session = back_ends.net.session(reference.weights or None, backend="numpy")
                assert errors_of(session, **inputs)
            continue
        if stable:
            back_ends.assert_match_pytorch(inputs)


def test_nearest_follows_pytorch_from_small_images_to_large():
    back_ends = BackEnds(flat_spec([2, "H=3", "W=4"], ("upsample", {"scale": 1.25})))
    for width in (100, 101):
        back_ends.assert_match_pytorch(back_ends.reference.sample(W=width))


@pytest.mark.parametrize("stride", [1024, 10**9])
def test_same_upper_with_a_large_stride(stride):
    conv = {"channels": 2, "kernel": 2048, "stride": stride} | UPPER
    back_ends = BackEnds(flat_spec([1, "L=16000"], ("conv", conv)))
    for length in (5, 1024, 1025, 4095):
        back_ends.assert_match_pytorch(back_ends.reference.sample(L=length))


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_sizes_that_work_alone_but_not_together_get_an_error(backend):
    net = convspec.load(flat_spec([1, "H=6", "W=6"], ("reshape", {"shape": [3, -1]})))
    assert [axis.rule for axis in net.sizes().axes] == ["any size"] * 2
    session = net.session(backend=backend)
    assert session(np.ones((1, 2, 3), np.float32)).shape == (3, 2)
    assert errors_of(session, np.ones((1, 2, 2), np.float32))


def test_a_norm_of_a_flattened_tensor_holds_its_length():
    spec = flat_spec([2, "L=3"], ("flatten", {}), ("layer_norm", {"affine": False}))
    (problem,) = errors_of(convspec.load(spec).session(), np.ones((2, 5), np.float32))
    assert problem.code == "bad-input-size"


def test_a_model_takes_its_declared_size_where_a_scaled_size_falls_short():
    layers = ("upsample", {"scale": 0.7}), ("flatten", {}), ("linear", {"features": 2})
    back_ends = BackEnds(flat_spec([1, "L=90"], *layers))
    assert back_ends.net.sizes().axes[0].valid(200) == [89, 90]
    back_ends.assert_match_pytorch()
