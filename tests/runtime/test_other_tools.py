"""Models that convspec did not write: only what their graphs show is taken as known."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import convspec
from tests.support import errors_of

RED = Image.new("RGB", (8, 8), "red")
POOLED = "g = GlobalAveragePool({}) y = Flatten(g)"


@pytest.fixture
def model(convspec_cli):
    def save(signature, body, **stated):
        text = f'<ir_version: 8, opset_import: ["" : 18]> g {signature} {{ {body} }}'
        onnx.save(onnx.parser.parse_model(text), "m.onnx")
        return convspec.open_model("m.onnx", **stated)

    return save


def test_a_plain_export_asks_how_it_is_fed(model, convspec_cli):
    model("(float[N,3,8,8] x) => (float[N,3] y)", POOLED.format("x"))
    RED.save("red.png")
    status, _, err = convspec_cli("run", "m.onnx", "red.png", "red.png")
    assert (status, err.count("error["), "--mean" in err, "--std" in err) == (1, 1, True, True)
    out = convspec_cli("run", "m.onnx", "red.png", "--mean", "0.5,0.25,0", "--std", "0.25").out
    assert "[ 2. -1.  0.]" in out
    assert (
        "[  0.   0. 255.]"
        in convspec_cli("run", "m.onnx", "red.png", "--range", 255, "--order", "bgr").out
    )
    assert "2 values" in convspec_cli("run", "m.onnx", "red.png", "--mean", "0,0").err


@pytest.mark.parametrize(
    ("scaling", "red"),
    [
        ("k = Constant<value = float {255}>() s = Div(x, k)", 1),
        ("k = Constant<value = float[3,1,1] {123, 117, 104}>() s = Sub(x, k)", 132),
        ("k = Constant<value = float {0.5}>() d = Sub(x, k) s = Div(d, k)", 1),
    ],
)
def test_a_graph_that_scales_its_input_shows_the_range(scaling, red, model):
    session = model("(float[1,3,8,8] x) => (float[1,3] y)", f"{scaling} {POOLED.format('s')}")
    assert session.predict(RED).values[0] == red


@pytest.mark.parametrize(
    ("signature", "body", "stated", "red"),
    [
        ("(float16[1,3,8,8] x) => (float16[1,3] y)", POOLED.format("x"), {"range": 1}, 1),
        (
            "(uint8[1,3,8,8] x) => (float[1,3] y)",
            f"c = Cast<to = 1>(x) {POOLED.format('c')}",
            {},
            255,
        ),
        (
            "(float[1,8,6,3] x) => (float[1,3] y)",
            f"t = Transpose<perm = [0,3,1,2]>(x) {POOLED.format('t')}",
            {"mean": [0.5, 0, 0]},
            0.5,
        ),
    ],
)
def test_an_image_is_fed_in_the_models_type_and_layout(signature, body, stated, red, model):
    assert model(signature, body, **stated).predict(RED).values.tolist() == [red, 0, 0]


def test_a_channels_last_map_and_a_decided_one(model):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    there_and_back = (
        "t = Transpose<perm = [0,3,1,2]>(x) r = Relu(t) y = Transpose<perm = [0,2,3,1]>(r)"
    )
    session = model(
        "(float[N,H,W,3] x) => (float[N,H,W,3] y)", there_and_back, range=1, task="image"
    )
    np.testing.assert_array_equal(session.predict(pixels), pixels)
    session = model(
        "(float[N,3,H,W] x) => (int64[N,H,W] y)", "y = ArgMax<axis = 1, keepdims = 0>(x)", range=1
    )
    np.testing.assert_array_equal(session.predict(pixels), pixels.argmax(2))


@pytest.mark.parametrize(
    ("last", "expected"), [("Softmax", [0.999909, 4.54e-5]), ("Sigmoid", [0.999955, 0.5])]
)
@pytest.mark.parametrize("after", ["Identity", "Clip"])
def test_a_last_activation_is_not_applied_again(last, expected, after, model):
    session = model("(float[N,3] x) => (float[N,3] y)", f"a = {last}(x) y = {after}(a)")
    assert session.predict(np.float32([10, 0, 0])).probabilities[:2] == pytest.approx(
        expected, 1e-3
    )


def test_a_mean_is_the_images_and_not_a_vectors(model):
    feeds = {"x": np.ones((1, 3, 2, 2), np.float32), "v": np.float32([[10, 20, 30]])}
    signature = "(float[N,3,2,2] x, float[N,3] v) => (float[N,3] y)"
    theirs = model(signature, "g = GlobalAveragePool(x) f = Flatten(g) y = Add(f, v)", mean=0.25)
    layers = [{"global_avg_pool": {"from": "x"}}, "flatten", {"add": "v"}]
    ours = convspec.load({"inputs": {"x": [3, 2, 2], "v": [3]}, "layers": layers})
    for session in (theirs, ours.session(mean=0.25)):
        assert session(**feeds).tolist() == [[10.75, 20.75, 30.75]]


def test_scores_of_anchors_are_values(model):
    body = "s = Constant<value = int64[3] {1, 48, 1}>() r = Reshape(x, s) y = Sigmoid(r)"
    answer = model("(float[1,3,4,4] x) => (float[1,48,1] y)", body).predict(np.zeros((3, 4, 4)))
    assert answer.values.shape == (48, 1)


@pytest.mark.parametrize(
    ("signature", "shape"),
    [
        ("(float[1,1,2,2] x) => (float[4] y)", [4]),
        ("(float[N,1,2,2] x) => (float[A,B] y)", [-1, 2]),
        ("(float[N,1,2,2] x) => (float[A] y)", [-1]),
    ],
)
def test_an_output_with_no_batch_axis_is_given_whole(signature, shape, model, convspec_cli):
    sizes = f"int64[{len(shape)}] {{{', '.join(map(str, shape))}}}"
    model(signature, f"s = Constant<value = {sizes}>() y = Reshape(x, s)")
    x = np.arange(12.0).reshape(3, 1, 2, 2)
    np.save("x.npy", x)
    assert convspec_cli("run", "m.onnx", "x.npy", "-o", "y.json").status == 0
    values = [each["outputs"]["y"]["values"] for each in json.loads(Path("y.json").read_text())]
    assert values == [each.reshape(shape).tolist() for each in x]


def test_a_scalar_output(model, convspec_cli):
    model("(float[1,2] x) => (float y)", "y = ReduceMax<keepdims = 0>(x)")
    np.save("x.npy", [[1.0, 2], [4, 3]])
    assert convspec_cli("run", "m.onnx", "x.npy", "-o", "y.npy").status == 0
    assert np.load("y.npy").tolist() == [2, 4]


def test_axes_with_no_name_are_unrelated(model):
    model("(float[N,3,H,W] x) => (float[N,3,H,W] y)", "y = Relu(x)")
    proto = onnx.load("m.onnx")
    for tensor in (*proto.graph.input, *proto.graph.output):
        for axis in tensor.type.tensor_type.shape.dim[2:]:
            axis.dim_param = "?"
    onnx.save(proto, "m.onnx")
    session = convspec.open_model("m.onnx")
    assert session(np.ones((3, 4, 8))).shape == (3, 4, 8)


def test_a_model_that_normalises_is_not_normalised_twice(tmp_path):
    spec = {"input": {"shape": [3, 8, 8], "mean": 0.5}, "layers": ["identity"]}
    convspec.load(spec).compile(tmp_path / "m.onnx")
    assert (
        "its own mean" in errors_of(convspec.open_model, tmp_path / "m.onnx", mean=0.4)[0].message
    )
    assert convspec.open_model(tmp_path / "m.onnx", mean=0.5)(np.ones((3, 8, 8))).max() == 0.5


@pytest.mark.parametrize("size", ["8,8", "H,W"])
def test_a_map_whose_channel_axis_was_squeezed_out(size, model):
    body = "m = ReduceMax<keepdims = 0>(x, one) y = Sigmoid(m)"
    signature = f"(float[1,3,{size}] x) => (float[1,{size}] y) <int64[1] one = {{1}}>"
    mask = model(signature, body, range=1, task="mask").predict(Image.new("RGB", (12, 9), "red"))
    np.testing.assert_array_equal(mask.indices, np.ones((9, 12)))


def test_every_index_of_a_decided_mask_is_counted(model):
    session = model("(int64[1,1,1,2] x) => (int64[1,1,1,2] y)", "y = Identity(x)", task="mask")
    assert session.predict(np.array([[[0, 300]]])).shares == {0: 0.5, 300: 0.5}


def test_numbers_that_the_models_type_cannot_hold(model):
    signature, body = "(uint8[1,3,8,8] x) => (uint8[1,3,8,8] y)", "y = Identity(x)"
    too_large = np.full((3, 8, 8), 300)
    assert "300, outside 0 to 255" in errors_of(model(signature, body), too_large)[0].message
    assert "between 0 and 1" in errors_of(model, signature, body, range=1)[0].message


def test_a_mean_for_another_range_than_the_graph_shows(model):
    signature = "(float[1,3,8,8] x) => (float[1,3] y)"
    body = f"k = Constant<value = float {{255}}>() s = Div(x, k) {POOLED.format('s')}"
    assert "for 0 to 1" in errors_of(model, signature, body, mean=0.5)[0].message
    assert model(signature, body, mean=127.5).predict(RED).values[0] == 0.5


@pytest.mark.filterwarnings("ignore:convspec")
def test_tiles_of_a_map_with_no_task_are_joined_and_a_table_is_refused(model):
    x = np.random.default_rng(0).random((2, 6, 4, 9), np.float32)
    session = model("(float[1,2,4,4,4] x) => (float[1,2,4,4,4] y)", "y = Relu(x)", tile=4)
    np.testing.assert_allclose(session(x), x, atol=1e-6)
    signature = "(float[1,2,4,4,4] x) => (float[1,8,16] y) <int64[3] shape = {1, 8, 16}>"
    session = model(signature, "y = Reshape(x, shape)", tile=4)
    assert "cannot be joined" in errors_of(session, x)[0].message


def test_a_size_that_the_model_cannot_take_points_to_import(model):
    body = "p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) y = Add(p, x)"
    session = model("(float[1,3,H,W] x) => (float[1,3,H,W] y)", body, range=1)
    (problem,) = errors_of(session.predict, RED)
    assert "`import`" in problem.help


@pytest.mark.filterwarnings("error:convspec")
def test_a_mask_whose_place_on_the_input_is_not_known_says_so(model):
    body = "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)"
    session = model("(float[1,3,H,W] x) => (float[1,3,h,w] y)", body, range=1, task="mask")
    assert session.predict(RED).note is None
    with pytest.warns(UserWarning, match="4×4 .* 8×9.*`import`"):
        session.predict(RED.resize((9, 8)))


@pytest.mark.filterwarnings("ignore:convspec")
@pytest.mark.parametrize("tile", [None, 4])
def test_indices_that_were_cast_to_floats_are_still_indices(tile, model):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 11, 3), np.uint8)
    body = "a = ArgMax<axis = 1>(x) y = Cast<to = 1>(a)"
    session = model("(float[1,3,H,W] x) => (float[1,1,H,W] y)", body, range=1, tile=tile)
    np.testing.assert_array_equal(session.predict(pixels), pixels.argmax(2))


def test_a_gap_among_whole_numbers_is_not_called_nan(model, convspec_cli):
    model("(float[N,2] x) => (int64[N,1] y)", "y = ArgMax<axis = 1>(x)")
    np.save("x.npy", [[0, 1], [np.nan, 0]])
    assert "row of zeros" in convspec_cli("run", "m.onnx", "x.npy", "-o", "y.npy").err
    assert np.load("y.npy").tolist() == [[1], [0]]


@pytest.mark.filterwarnings("ignore:convspec")
def test_an_input_of_one_number(model):
    graph = "(float[1,3] x, float[1] t) => (float[1,3] y)", "y = Mul(x, t)"
    assert "3 values, for a scalar" in errors_of(model, *graph, mean=[0.5] * 3)[0].message
    graph = "(float[1,3,8,8] x, float[1] t) => (float[1,3,8,8] y)", "y = Mul(x, t)"
    tiled = model(*graph, tile=8)(np.ones((1, 3, 9, 9)), [2.0])
    np.testing.assert_allclose(tiled, np.full((1, 3, 9, 9), 2), 1e-6)


@pytest.mark.parametrize(
    ("output", "body"),
    [("seq(float[N,2])", "y = SequenceConstruct(x)"), ("string[N,2]", "y = Cast<to = 8>(x)")],
)
def test_an_output_that_is_not_numbers(output, body, model):
    assert "not numbers" in errors_of(model, f"(float[N,2] x) => ({output} y)", body)[0].message
