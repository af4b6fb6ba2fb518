"""`verify` tries the sizes and magnitudes that tell models apart, and forgives only rounding."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import convspec
from convspec.weights.initialise import random_weights
from tests.runtime import mutation
from tests.support import errors_of, network

CONV = {"conv": {"channels": 4, "kernel": 3}}


@pytest.fixture
def exported(tmp_path):
    """A network's model, as another exporter might have written it."""

    def export(net, weights, *changes, **options):
        net.compile(tmp_path / "m.onnx", weights=weights, **options)
        model = onnx.load(tmp_path / "m.onnx")
        for change in (*changes, mutation.anonymous):
            change(model)
        onnx.save(model, tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return export


@pytest.fixture
def refusal(exported):
    """Why the model of `theirs` is not `ours`. It must pass as its own."""

    def refuse(shape, ours, theirs, weights=None, **options):
        spec, other = network(shape, *ours), network(shape, *theirs)
        weights = weights or random_weights(spec.graph)
        path = exported(other, weights, **options)
        other.verify(weights, onnx=path)
        return errors_of(spec.verify, weights, onnx=path)[0]

    return refuse


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("strides", [2, 5])
def test_a_rounding_that_shows_only_far_from_the_declared_size(strides, ceil_mode, refusal):
    stem = {"conv": {"channels": 2, "kernel": 2, "stride": 2, "repeat": strides}}
    pools = [{"max_pool": {"kernel": 2, "ceil_mode": each}} for each in (ceil_mode, not ceil_mode)]
    error = refusal([1, "L=256"], [stem, pools[0]], [stem, pools[1]])
    assert (error.message.startswith("at L="), error.layer) == (True, str(strides))


def test_no_size_is_tried_at_which_a_tensor_would_be_vast():
    positions = [{"reshape": {"name": "a", "shape": [1, -1]}}, {"permute": [1, 0]}]
    net = network([1, "D=2", "H=2", "W=2"], *positions, {"matmul": ["previous", "a"]})
    assert 5 < max(sizes["W"] for sizes in net.verify().sizes) < 20


def test_a_padding_that_was_fixed_at_export(refusal):
    convs = [
        {"conv": {"channels": 2, "kernel": 3, "stride": 2, "padding": padding}}
        for padding in ("same_upper", [[0, 1]])
    ]
    stem = {"avg_pool": 4}
    assert refusal([1, "L=64"], [stem, convs[0]], [stem, convs[1]]).layer == "1"


@pytest.mark.parametrize("batch", [None, 1, 3])
def test_a_clip_that_only_pixel_values_reach(batch, refusal):
    weights = random_weights(network([3, 8, 8], CONV, "relu", CONV).graph)
    weights["0.weight"] = np.abs(weights["0.weight"]) / 50
    layers = [CONV, "relu", CONV], [CONV, "relu6", CONV]
    error = refusal([3, 8, 8], *layers, weights, batch=batch)
    assert (error.layer, "from 0 to 255" in error.message) == ("1", True)


def test_an_eps_that_only_a_dim_image_shows(refusal):
    layers = [[CONV, {"instance_norm": {"eps": eps}}, CONV] for eps in (1e-6, 1e-5)]
    error = refusal([3, 16, 16], *layers)
    assert (error.layer, "from 0 to 0.01" in error.message) == ("1", True)


def quiet(padding, *after):
    return [{"conv": {"channels": 1, "kernel": 3, "padding": padding}}, "sigmoid", *after]


QUIET_WEIGHTS = {"0.weight": np.full((1, 3, 3, 3), 1e-3), "0.bias": np.array([-14.0])}


@pytest.mark.parametrize(
    "after", [[], [{"upsample": 2}, "flatten"], [{"concat": ["input", "previous"]}]]
)
def test_a_quiet_sigmoid_is_judged_before_it_saturates(after, refusal):
    layers = quiet(1, *after), quiet([[0, 2], [0, 2]], *after)
    assert refusal([3, 8, 8], *layers, QUIET_WEIGHTS).layer == "0"


def test_a_clip_behind_a_function_that_has_saturated(refusal):
    weights = {"0.weight": np.full((1, 1), 0.1), "0.bias": np.zeros(1)}
    layers = [[{"linear": 1}, clip, {"affine": {"scale": 9}}, "tanh"] for clip in ("relu", "relu6")]
    assert "saturates" in refusal([1], *layers, weights).notes[-1]


@pytest.mark.parametrize(
    "layers",
    [
        [{"upsample": 7}, "instance_norm", CONV],
        [{"upsample": 200}, "tanh", "global_avg_pool"],
        [{"conv": {"weight": [[0.1, 0.7, -0.8]], "padding": "same", "padding_mode": "replicate"}}],
    ],
)
def test_rounding_that_a_layer_magnifies_is_forgiven(layers):
    assert network([2, 1, 1], *layers).verify(random_weights=True).samples > 40


def test_an_export_may_leave_out_an_input_that_nothing_reads(exported):
    layers = [{"relu": {"from": "b"}}]
    net = convspec.load({"inputs": {"a": [4], "b": [4]}, "layers": layers})
    alone = convspec.load({"inputs": {"b": [4]}, "layers": layers})
    assert net.verify(onnx=exported(alone, {})).differences == {"output": 0}


def halved(model):
    """Every kernel rounded to float16 and widened by a Cast, whatever that does to the result."""
    for tensor in model.graph.initializer:
        if len(tensor.dims) > 1:
            name, array = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(array, f"{name}.half"))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=1))


def test_float16_that_lets_an_offset_through_a_fixed_filter(exported):
    kernel = [[0.1, 0.7, 0.1], [0.7, -3.2, 0.7], [0.1, 0.7, 0.1]]
    net = network([1, 16, 16], {"conv": {"weight": kernel}})
    (error,) = errors_of(net.verify, onnx=exported(net, {}, halved))
    assert ("near 1,000" in error.message, "float16" in error.help) == (True, True)


@pytest.mark.parametrize("level", [1000, -3000])
def test_float16_that_lets_through_the_offset_that_a_norm_was_trained_on(level, exported):
    net = network([1, 16, 16], {"conv": {"channels": 4, "kernel": 5, "bias": False}}, "batch_norm")
    weights = random_weights(net.graph)
    weights["1.running_mean"] = level * weights["0.weight"].sum((1, 2, 3))
    (error,) = errors_of(net.verify, weights, onnx=exported(net, weights, halved))
    assert f"near {level:,}" in error.message


@pytest.mark.parametrize("seed", range(4))
def test_float16_that_is_right_passes(seed, exported):
    net = network([3, 12, 12], CONV, "batch_norm", "relu", "flatten", {"linear": 1}, "sigmoid")
    weights = random_weights(net.graph, seed)
    assert net.verify(weights, onnx=exported(net, weights, halved)).tolerance == 1e-2


def test_a_quantised_model_is_called_that(exported):
    def quantised(model):
        model.graph.node[0].input[0] = "rounded"
        model.graph.initializer.append(numpy_helper.from_array(np.float32(0.1), "step"))
        model.graph.initializer.append(numpy_helper.from_array(np.uint8(128), "zero"))
        for kind, source, result in (("Dequantize", "q", "rounded"), ("Quantize", "input", "q")):
            node = onnx.helper.make_node(f"{kind}Linear", [source, "step", "zero"], [result])
            model.graph.node.insert(0, node)

    net = network([16, 32, 32], "abs")
    (error,) = errors_of(net.verify, onnx=exported(net, {}, quantised))
    # Rounding to steps of 0.1 leaves an error of 0.1 / √12.
    assert ("quantised" in error.message, "2.9% off" in error.message) == (True, True)


@pytest.mark.parametrize("seed", range(12))
def test_a_change_to_a_random_network(seed, tmp_path):
    outcome = mutation.outcome(seed, tmp_path)
    assert not outcome.is_unchanged_refused
    assert outcome.is_caught or outcome.effect < mutation.ALTERS
