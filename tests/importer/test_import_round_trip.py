"""ONNX to spec to ONNX, for the models that convspec compiles."""

import pytest

import convspec
from tests.importer.support import assert_same_model, layer_lines, round_trip
from tests.support import example, network

SMALL = {
    "autoencoder": {},
    "cifar10": {},
    "convnext_tiny": {"input": "3x32x32", "vars": {"width": 8, "depths": [1, 1, 2, 1]}},
    "dcgan": {"vars": {"width": 4}},
    "detector_backbone": {"input": "3xH=64xW=64", "vars": {"width": 4, "pyramid": 8}},
    "edge_filter": {},
    "efficientnet_b0": {"input": "3x32x32"},
    "inception": {"input": "192xH=7xW=7"},
    "lenet5": {},
    "mobilenet_v2": {"input": "3x32x32"},
    "super_resolution": {"input": "1xH=12xW=12"},
    "text_cnn": {},
    "unet3d": {"input": "1xD=8xH=8xW=8", "vars": {"width": 2}},
    "unet_valid": {"input": "1xH=188xW=188", "vars": {"width": 2}},
    "wavenet": {"input": "1xL=64", "vars": {"cycle": 3, "width": 8}},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_a_zoo_network_comes_back(name, tmp_path):
    assert_same_model(*round_trip(example(name, **SMALL[name]), tmp_path))


# Each is written as the importer writes it, so it must come back unchanged.
LAYERS = [
    "conv: {channels: 2, kernel: 3, stride: 2, padding: same_upper}",
    "conv: {channels: 2, kernel: 2, padding: same, padding_mode: reflect}",
    "conv: {channels: 2, kernel: 3, padding: 1, padding_mode: circular}",
    "conv: {channels: 16, kernel: 3, dilation: 2, groups: depthwise, bias: false}",
    "conv_transpose: {channels: 2, kernel: 3, stride: 2, padding: same_upper}",
    "conv_transpose: {channels: 2, kernel: 4, stride: 3, output_padding: 2}",
    "max_pool: {kernel: 3, stride: 2, padding: same_upper}",
    "max_pool: {kernel: 3, stride: 2, ceil_mode: true}",
    "avg_pool: {kernel: 3, stride: 2, padding: 1, ceil_mode: true}",
    "avg_pool: {kernel: 2, stride: 1, padding: same}",
    "adaptive_avg_pool: 5",
    "adaptive_max_pool: 7",
    "group_norm: 4",
    "instance_norm: {affine: true}",
    "layer_norm",
    "l2_norm",
    "prelu",
    "scale",
    "mish",
    "log_softmax",
    "leaky_relu: 0.3",
    "affine: {scale: -2, shift: 0.5}",
    "channel_shuffle: 4",
    "pixel_shuffle: 2",
    "pixel_unshuffle: 2",
    "pad: {amount: 2, value: 1.5}",
    "crop: 7",
    "upsample: 3",
    "upsample: {size: 17}",
    "upsample: {scale: 2, mode: linear}",
    "clamp: [-0.5, null]",
    "elu: 0.5",
    "selu",
    "softplus",
    "gelu_tanh",
    "softmax: {axis: 1}",
    "reduce: {op: min, over: channels}",
    "reduce: {op: sum, over: space}",
    "slice: {channels: [2, -3], axis: 1}",
]


@pytest.mark.parametrize("shape", ["8xL=12", "8xH=12xW=18"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_comes_back_as_it_was_written(layer, shape, tmp_path):
    (tmp_path / "net.yaml").write_text(f"input: {shape}\nlayers:\n  - tanh\n  - {layer}\n")
    model, result = round_trip(convspec.load(tmp_path / "net.yaml"), tmp_path)
    assert layer_lines(result.files[0]) == ["tanh", layer]
    assert_same_model(model, result)


def test_a_transposed_convolution_keeps_its_like(tmp_path):
    window = {"channels": 2, "kernel": 3, "stride": 3, "padding": 1}
    net = network("3xH=9xW=12", {"conv": window}, {"conv_transpose": window | {"like": "input"}})
    model, result = round_trip(net, tmp_path)
    assert layer_lines(result.files[0])[-1].endswith("stride: 3, padding: 1, like: input}")
    assert_same_model(model, result)


def test_shared_weights_are_stored_once(tmp_path):
    tower = {"layers": [{"conv": {"channels": 4, "kernel": 3}}, "relu", "flatten", {"linear": 6}]}
    spec = {
        "inputs": {"left": [1, 6, 6], "right": [1, 6, 6]},
        "blocks": {"tower": tower},
        "layers": [
            {"tower": {"name": "a"}},
            {"tower": {"name": "b", "from": "right", "share": "a"}},
            {"sub": ["a", "b"]},
        ],
    }
    model, result = round_trip(convspec.load(spec), tmp_path)
    assert convspec.load(result.files[0]).summary().params == 4 * 9 + 4 + 64 * 6 + 6
    assert_same_model(model, result)


def test_a_name_that_a_nearer_layer_hides_is_changed(tmp_path):
    def conv(**more):
        return {"conv": {"channels": 2, "kernel": 1, **more}}

    inner = [conv(name="skip"), "abs", {"mul": "far"}, {"add": "skip"}, {"add": "x"}]
    spec = {
        "inputs": {"x": [2, 4, 4]},
        "layers": [
            conv(name="skip"),
            {"identity": {"name": "far"}},
            conv(name="middle"),
            {"sequence": {"name": "second", "layers": inner}},
        ],
    }
    model, result = round_trip(convspec.load(spec), tmp_path)
    assert "mul: skip_2" in layer_lines(result.files[0])
    assert_same_model(model, result)


@pytest.mark.parametrize("options", [{"opset": 13}, {"precision": "float16"}, {"batch": 3}])
def test_other_ways_of_compiling_import_too(options, tmp_path):
    layers = {"conv": {"channels": 4, "kernel": 3}}, "layer_norm", "flatten", {"linear": 3}
    _, result = round_trip(network([3, 5, 6], *layers), tmp_path, **options)
    kinds = [line.split(":")[0] for line in layer_lines(result.files[0])]
    assert kinds == ["conv", "layer_norm", "flatten", "linear"]
    assert result.verification.differences["output"] < 1e-5


def test_labels_name_and_description_come_back_as_text(tmp_path):
    (tmp_path / "classes.txt").write_text("cat\nchien: é\n$x\n", encoding="utf-8")
    description = 'two\nlines: "$quoted" # \\ \x1b'
    net = network([4], {"linear": 3}, name="null", description=description)
    _, result = round_trip(net, tmp_path, labels=tmp_path / "classes.txt")
    assert [each.name for each in result.files] == ["back.yaml", "back.safetensors", "back.txt"]
    back = convspec.load(result.files[0])
    assert (back.name, back.graph.description) == ("null", description)
    assert list(back.session().signature.labels) == ["cat", "chien: é", "$x"]
