"""What some runtime would refuse or misread is spelt in another way."""

import onnx
import onnxruntime
import pytest

from tests.support import network


def compiled(shape, layer, path):
    """Each node's attributes, by its type."""
    network(shape, layer).compile(path, random_weights=True)
    return {
        node.op_type: {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        for node in onnx.load(path).graph.node
    }


def transposed(kernel, **options):
    return {"conv_transpose": {"channels": 2, "kernel": kernel, "stride": 2, **options}}


def test_output_padding_is_written_as_pytorch_writes_it(tmp_path):
    nodes = compiled([2, 5, 5], transposed(3, padding=1, output_padding=1), tmp_path / "m.onnx")
    ((kind, node),) = nodes.items()
    assert (kind, node["pads"], node["output_padding"]) == ("ConvTranspose", [1] * 4, [1, 1])


@pytest.mark.parametrize("padding", ["same_upper", [[0, 2], [3, 0]], [[1, 0], [0, 0]]])
def test_a_transposed_convolution_s_pads_are_even(padding, tmp_path):
    nodes = compiled([2, 5, 5], transposed(5, padding=padding), tmp_path / "m.onnx")
    pads = nodes["ConvTranspose"]["pads"]
    assert pads[:2] == pads[2:]


ONE_AXIS = [
    {"conv": {"channels": 2, "kernel": 3, "dilation": 2, "padding": "causal"}},
    {"conv": {"channels": 2, "kernel": 4, "padding": "same"}},
    {"max_pool": {"kernel": 3, "stride": 2, "ceil_mode": True}},
    {"avg_pool": {"kernel": 2, "stride": 1, "padding": "same"}},
]


@pytest.mark.parametrize("layer", ONE_AXIS)
def test_pads_on_a_single_axis_are_even(layer, tmp_path):
    nodes = compiled([2, 32], layer, tmp_path / "m.onnx").values()
    assert all(len(set(node["pads"])) == 1 for node in nodes if len(node.get("pads", ())) == 2)


@pytest.mark.parametrize(
    ("layer", "kind"),
    [(ONE_AXIS[0], "Conv"), ({"avg_pool": {"kernel": 3, "padding": 1}}, "AveragePool")],
)
def test_onnxruntime_takes_the_pad_back_in(layer, kind, tmp_path):
    assert list(compiled([2, 32], layer, tmp_path / "m.onnx")) == ["Pad", kind]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
    assert [node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node] == [kind]


def test_a_hard_sigmoid_gate_does_not_look_like_a_hard_swish(tmp_path):
    net = network([2, 5, 5], "global_avg_pool", "hard_sigmoid", {"mul": "input"})
    net.compile(tmp_path / "m.onnx")
    *_, gate, product = onnx.load(tmp_path / "m.onnx").graph.node
    assert (gate.op_type, product.op_type) == ("Identity", "Mul")
